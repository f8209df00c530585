"""Chat exports in each format, built from plain texts that alternate user and assistant."""

import json
import subprocess
import sys
import zipfile
from itertools import cycle

from unflatter.data.exports import Export
from unflatter.data.people import filler_turns

ROLES = ("user", "assistant")


def node(parent, role, text, time=None, **fields):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "content": content, "create_time": time, **fields}
    return {"parent": parent, "message": message}


def chatgpt(texts, time=None, prefix=""):
    mapping = {f"{prefix}0": {"parent": None, "message": None}}
    for number, (text, role) in enumerate(zip(texts, cycle(ROLES))):
        mapping[f"{prefix}{number + 1}"] = node(f"{prefix}{number}", role, text)
    return {"create_time": time, "mapping": mapping, "current_node": f"{prefix}{len(texts)}"}


def claude(texts):
    said = zip(texts, cycle(("human", "assistant")))
    return {"chat_messages": [{"sender": role, "text": text} for text, role in said]}


def open_webui(texts):
    messages = {
        str(number): {"parentId": str(number - 1) if number else None, "role": role, "content": text}
        for number, (text, role) in enumerate(zip(texts, cycle(ROLES)))
    }
    return {"chat": {"history": {"currentId": str(len(texts) - 1), "messages": messages}}}


def sharegpt(texts):
    return {"conversations": [{"from": role, "value": t} for t, role in zip(texts, cycle(("human", "gpt")))]}


def openai(texts):
    return {"messages": [{"role": role, "content": text} for text, role in zip(texts, cycle(ROLES))]}


FORMATS = {
    "ChatGPT": chatgpt,
    "Claude": claude,
    "Open WebUI": open_webui,
    "ShareGPT": sharegpt,
    "OpenAI messages": openai,
}


def write(path, value):
    path.write_text(json.dumps(value))
    return path


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, value in members.items():
            archive.writestr(name, value if isinstance(value, str | bytes) else json.dumps(value))
    return path


def texts(conversations):
    return [[message.content for message in conversation.spoken] for conversation in conversations]


def read_one(folder, record):
    (conversation,) = Export(write(folder / "export.json", [record]))
    return conversation


def write_large(path, size):
    """A ChatGPT export on one line, with no two node ids alike. Returns its number of turns."""
    said = [message.content * 4 for message in filler_turns()[:20]]
    number = 0
    with path.open("w") as file:
        while file.tell() < size:
            file.write(("," if number else "[") + json.dumps(chatgpt(said, number, f"{number:032}-")))
            number += 1
        file.write("]")
    return number * len(said) // 2


_PEAK = """
import re, resource, sys
from pathlib import Path
from unflatter.data.people import load_people
path = Path(sys.argv[1])
print({expression})
if sys.platform == "linux":  # where ru_maxrss starts at the parent's peak
    print(int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 2**10)
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def in_new_process(path, expression="load_people([path]).people[0].turns"):
    """The expression's whole-number value, and the process's peak MiB."""
    command = [sys.executable, "-c", _PEAK.format(expression=expression), str(path)]
    value, peak = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    return int(value), float(peak)
