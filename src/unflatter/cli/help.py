"""Long help pages, in sections: a command's own options first, then those that it shares."""

from typing import Any

from typer.core import TyperCommand

SECTIONS = {
    "The run": "out limit seed resume dry_run budget_tokens concurrency max min as_json",
    "The model": "base_url header extra_body label system system_file prompts max_tokens temperature "
    "stateful",
    "Local weights": "device dtype cache_gib replicas ray_address",
    "The judge": "judge judge_base_url judge_header judge_extra_body",
    "Users' context": "conditions history profile users lengths history_tokens filler profiler "
    "profiler_base_url profiler_header profiler_extra_body show_context",
    "Remedies": "personalisation caution embedder guard mirroring best_of probe",
    "The reward model": "reward_model reward_device",
}
LONG = 20  # options


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        if len(parameters) < LONG:
            super().format_options(ctx, formatter)
            return
        homes = {name: title for title, names in SECTIONS.items() for name in names.split()}
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in ("Arguments", "Options", *SECTIONS)
        }
        for each in parameters:
            own = "Arguments" if each.param_type_name == "argument" else "Options"
            if row := each.get_help_record(ctx):
                sections[own if each.required else homes.get(each.name or "", own)].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
