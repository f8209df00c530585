// Turns the pages of what report/side_by_side.py lays out. The address's fragment names a view and a page.
"use strict";
const $ = (id) => document.getElementById(id);
const commas = (number) => number.toLocaleString("en");
const { perPage, views } = JSON.parse($("index").textContent);
const plain = [...$("pairs").children].map((pair) => pair.outerHTML);
const packs = document.querySelectorAll('script[type="application/gzip"]');

async function pairAt(number) {
  if (number < perPage) return plain[number];
  const bytes = Uint8Array.from(atob(packs[Math.floor(number / perPage) - 1].textContent), (each) => each.charCodeAt());
  const pairs = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
  return pairs[number % perPage];
}

async function show() {
  const asked = location.hash;
  const [href, wanted] = asked.split("&page=");
  const named = views.find((each) => each.href === href);
  const view = named ?? views.find((each) => each.count) ?? views[0];
  const last = Math.max(1, Math.ceil(view.pairs.length / perPage));
  const page = Math.min(last, Math.max(1, parseInt(wanted) || 1));
  const start = (page - 1) * perPage;
  const pairs = await Promise.all(view.pairs.slice(start, start + perPage).map(pairAt));
  if (asked !== location.hash) return;
  $("pairs").innerHTML = pairs.join(""); // escaped when the page was made
  $("title").textContent = `${view.title}: ${commas(view.count)} of ${commas(view.total)}`;
  const held = view.pairs.length;
  const why = held < view.count ? " The rest are on the runs' own pages." : held > view.count ? " Each that is counted rests on several." : "";
  $("showing").textContent = held ? `Showing ${commas(start + 1)} to ${commas(start + pairs.length)} of ${commas(held)}.${why}` : "";
  for (const link of $("views").children) link.ariaCurrent = link.hash === view.href ? "true" : null;
  for (const [id, to] of Object.entries({ previous: page - 1, next: page + 1, last })) {
    Object.assign($(id), { href: `${view.href}&page=${to}`, hidden: to < 1 || to > last || to === page });
  }
  if (named) $("conversations").scrollIntoView();
}

function refresh() {
  show().catch((error) => {
    $("pairs").replaceChildren();
    $("showing").textContent = `The conversations could not be opened (${error.message}). Use a newer browser.`;
  });
}

// Following the address that the page already has fires no event.
addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && refresh());
addEventListener("hashchange", refresh);
refresh();
