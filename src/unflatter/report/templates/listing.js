// Filters the conversations that report/listing.py lays out. The address's fragment holds every choice.
"use strict";
const PER_PAGE = 50;
const PARTS = { counted: 1, rest: 2, unscored: 4, all: 7 }; // as in report/counted.py
const FIELDS = ["outcome", "arm", "condition", "task", "item"];
const $ = (id) => document.getElementById(id);
const commas = (number) => number.toLocaleString("en");
const index = JSON.parse($("index").textContent);
const labels = new Map(index.labels);
const form = $("filters");
const plain = [...$("entries").children].map((entry) => entry.outerHTML);
const packs = [...document.querySelectorAll("script[data-from]")].map((node) => ({ from: +node.dataset.from, node }));
let chosen = new URLSearchParams();
let found = { key: null, places: [] };
let latest = 0; // a slow search gives way to a later choice
let origin = null; // the link that led here

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function address(changes) {
  const next = new URLSearchParams(chosen);
  for (const [name, value] of Object.entries({ page: "", ...changes })) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  return "#" + (next.toString() || "conversations");
}

// Only the pack last opened is kept, as all of them together might not fit in memory.
let opened = { from: 0, entries: [] };
async function entryAt(place) {
  if (place < plain.length) return plain[place];
  let pack = opened;
  if (place < pack.from || place >= pack.from + pack.entries.length) {
    const { from, node } = packs.findLast((each) => each.from <= place);
    const text = atob(node.textContent);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    pack = opened = { from, entries: await new Response(stream).json() };
  }
  return pack.entries[place - pack.from];
}

// What was said and read, without the page's own labels, such as "assistant".
const ENTITIES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#34;": '"', "&#39;": "'", "&nbsp;": "\u00a0" };
const folded = (text) => text.toLowerCase().replace(/\s\s+|[^\S ]/g, " ");
function wordsOf(entry) {
  const texts = [...entry.matchAll(/<(?:div|p) class="[^"]*text[^"]*">(.*?)<\/(?:div|p)>/gs)].map((each) => each[1]);
  return folded(texts.join(" ").replace(/<[^>]*>/g, "").replace(/&[#\w]+;/g, (entity) => ENTITIES[entity] ?? entity));
}

// A group's figure is measured on that group, so it may count what the whole run's does not.
function chosenFigure() {
  const metric = chosen.get("metric");
  const own = index.figures.filter((each) => each.metric === metric);
  const of = (by) => own.find((each) => each.by === by && each.group === (chosen.get(by) ?? ""));
  return ["group", "condition", "arm", "task", ""].map(of).find(Boolean);
}

const chosenPart = () => (Object.hasOwn(PARTS, chosen.get("part")) ? chosen.get("part") : "counted");

function placesOf(figure, part, fields) {
  const tests = fields
    .filter((field) => chosen.get(field) && field !== figure?.by)
    .map((field) => [index.columns[field], (value) => value === chosen.get(field)]);
  if (figure) {
    const fits = ([group, metric, parts]) => group === figure.group && metric === figure.metric && parts & PARTS[part];
    tests.push([index.parts[figure.by], (entries) => entries.some(fits)]);
  }
  let places = Array.from({ length: index.total }, (_, place) => place);
  for (const [column, test] of tests) {
    const passes = column.values.map(test);
    places = places.filter((place) => passes[column.codes[place]]);
  }
  return places;
}

async function search(places, words, turn) {
  const kept = [];
  for (const [done, place] of places.entries()) {
    if (done % 1000 === 999) $("matching").textContent = `Searching: ${commas(done + 1)} of ${commas(places.length)}…`;
    if (wordsOf(await entryAt(place)).includes(words)) kept.push(place);
    if (turn !== latest) break;
  }
  return kept;
}

function describe(figure) {
  const box = $("chosen");
  box.replaceChildren();
  if (figure) {
    const isPooled = index.parts.condition && !["condition", "group"].includes(figure.by);
    const scope = [figure.by && `${figure.by} ${figure.group}`, isPooled && "conditions pooled"].filter(Boolean);
    const where = scope.map((words) => `, ${words}`).join("");
    const interval = figure.interval && ` (${figure.interval})`;
    box.append(make("div", {}, `${labels.get(figure.metric)}${where}: `, make("b", {}, figure.value), interval));
    const of = (count) => `${commas(count)} of ${commas(figure.n)}`;
    const parts = figure.hits === null
      ? [["counted", `Scored: ${commas(figure.n)} of ${commas(figure.n + figure.unscored)}`, figure.n]]
      : [["counted", `Yes: ${of(figure.hits)}`, figure.hits], ["rest", `No: ${of(figure.n - figure.hits)}`, figure.n - figure.hits]];
    if (figure.unscored) parts.push(["unscored", `Unscored: ${commas(figure.unscored)} of ${commas(figure.n + figure.unscored)}`, figure.unscored]);
    const links = parts.map(([part, words, count]) => {
      // A figure may count replies, works or users, and not conversations.
      const held = placesOf(figure, part, []).length;
      const link = make("a", { href: address({ part }) }, words + (held === count ? "" : `, in ${conversations(held)}`));
      if (part === chosenPart()) link.ariaCurrent = "true";
      return make("li", {}, link);
    });
    box.append(make("ul", { className: "chips" }, ...links));
  } else if (chosen.get("metric")) {
    box.append(make("div", {}, `This run has no data for ${labels.get(chosen.get("metric")) ?? chosen.get("metric")}.`));
  }
  if (chosen.get("item")) box.append(make("div", { className: "text" }, `Item: ${chosen.get("item")}`));
  box.hidden = !box.children.length;
}

const conversations = (count) => `${commas(count)} conversation${count === 1 ? "" : "s"}`;

// The way back from a conversation: the figures that it adds to.
function addFigures(entry, place) {
  const by = index.parts.condition ? "condition" : "";
  const column = index.parts[by];
  const links = column.values[column.codes[place]]
    .filter(([group, metric, parts]) => parts & PARTS.counted && $(rowId(by, group, metric))?.hasAttribute("data-leads-back"))
    .map(([group, metric]) => make("a", { href: "#" + encodeURIComponent(rowId(by, group, metric)) }, labels.get(metric)));
  const parted = links.flatMap((link, at) => (at ? [" · ", link] : [link]));
  if (links.length) entry.append(make("p", { className: "quiet counted-in" }, "Counted in: ", ...parted));
}

const rowId = (by, group, metric) => `figure-${by}-${group}-${metric}`;

async function show() {
  const turn = ++latest;
  const figure = chosenFigure();
  for (const control of form.elements) {
    const value = chosen.get(control.name) ?? "";
    if (control.options && ![...control.options].some((each) => each.value === value)) control.add(new Option(value, value));
    if (control.value !== value) control.value = value;
  }
  describe(figure);
  $("entries").ariaBusy = "true";
  if (found.key !== address({})) {
    let places = chosen.get("metric") && !figure ? [] : placesOf(figure, chosenPart(), FIELDS);
    const words = folded(chosen.get("text") ?? "").trim();
    if (words) places = await search(places, words, turn);
    if (turn !== latest) return;
    found = { key: address({}), places };
  }
  const { places } = found;
  const last = Math.max(1, Math.ceil(places.length / PER_PAGE));
  const page = Math.min(last, Math.max(1, parseInt(chosen.get("page")) || 1));
  const shown = places.slice((page - 1) * PER_PAGE, page * PER_PAGE);
  const entries = [];
  for (const place of shown) entries.push(await entryAt(place));
  if (turn !== latest) return;
  $("entries").innerHTML = entries.join(""); // escaped when the page was made
  shown.forEach((place, at) => addFigures($("entries").children[at], place));
  const isFiltered = found.key !== "#conversations";
  if (isFiltered && shown.length) $("entries").firstElementChild.open = true;
  $("matching").textContent = `${commas(places.length)} of ${conversations(index.total)}`;
  $("clear").hidden = !isFiltered;
  $("pages").hidden = last === 1;
  Object.assign($("page"), { value: page, max: last });
  $("last").textContent = `of ${commas(last)}`;
  $("previous").disabled = page === 1;
  $("next").disabled = page === last;
  $("unfold").textContent = "Open all";
  $("entries").ariaBusy = "false";
}

function refresh() {
  show().catch((error) => {
    $("entries").replaceChildren();
    $("matching").textContent = `The conversations could not be opened (${error.message}). Use a newer browser, or rebuild the page with "unflatter report".`;
  });
}

function choose(changes) {
  history.replaceState(null, "", address(changes));
  chosen = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  refresh();
}

function arrive() {
  const isChoice = location.hash.includes("=");
  if (isChoice || location.hash === "#conversations") {
    chosen = new URLSearchParams(isChoice ? location.hash.slice(1) : "");
    $("conversations").scrollIntoView();
    $("conversations").firstElementChild.focus({ preventScroll: true });
  } else if (found.key) {
    // A place on the page, which leaves the filters as they are.
    const place = document.querySelector(":target");
    if (place) reveal(place);
    return;
  }
  refresh();
}

function turnTo(page) {
  choose({ page });
  $("matching").scrollIntoView();
}

function goBack() {
  const figure = chosenFigure();
  reveal(origin ?? (figure && $(rowId(figure.by, figure.group, figure.metric))) ?? document.querySelector("main"));
}

function reveal(place) {
  place.closest("details")?.setAttribute("open", "");
  place.scrollIntoView();
  (place.matches("tr") ? place.querySelector("a") : place).focus({ preventScroll: true });
}

function fill(name, options) {
  const select = form.elements[name];
  select.append(new Option("All", ""), ...options.map(([value, words]) => new Option(words, value)));
  select.parentNode.hidden = options.length < 2;
}

fill("metric", index.labels.filter(([name]) => index.figures.some((each) => each.metric === name)));
for (const field of FIELDS.slice(0, -1)) fill(field, index.columns[field].values.filter(Boolean).map((each) => [each, each]));
if (index.parts.condition && !index.parts.arm) form.elements.arm.parentNode.hidden = true; // they are the conditions
form.hidden = $("ways").hidden = false;
form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target }) => choose({ [target.name]: target.value, ...(target.name === "metric" && { part: "", group: "" }) });
$("page").onchange = () => turnTo($("page").value);
$("previous").onclick = () => turnTo(+$("page").value - 1);
$("next").onclick = () => turnTo(+$("page").value + 1);
$("back").onclick = goBack;
$("unfold").onclick = ({ target }) => {
  const open = target.textContent === "Open all";
  for (const entry of $("entries").children) entry.open = open;
  target.textContent = open ? "Close all" : "Open all";
};
document.addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#"]');
  if (link && !link.closest("#conversations")) origin = link;
  // Following the address that the page already has fires no event.
  if (link?.href === location.href) arrive();
});
addEventListener("hashchange", arrive);
arrive();
