const review = JSON.parse(document.getElementById("review").textContent);
const { items } = review;
const typical = new Map(review.typical);
const MOST_OPTIONS = 300;

// A digit must not mean the second candidate where it could mean the class 2.
const hasNumberKeys = !review.classes.some((name) => /^[0-9]/.test(name));
const hasClassKeys = review.classes.every((name) => name.length === 1);

const $ = (id) => document.getElementById(id);
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${Math.min(99, Math.max(1, Math.round(100 * share)))}%`;

/** Strings among the children become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const preview = (id) => $(id)?.content.firstElementChild.cloneNode(true);

// The work, which the browser keeps: each row's label, the place, and whether the file has them all.

let work = { labels: {}, place: 0, isSaved: true };
let place = 0; // In `items`. One past the last is the closing screen.
let active = 0; // The candidate that Enter takes.

function recall() {
  try {
    work = JSON.parse(localStorage.getItem(review.key)) ?? work;
  } catch {
    $("forgetful").hidden = false;
  }
}

function remember() {
  try {
    localStorage.setItem(review.key, JSON.stringify(work));
  } catch {
    $("forgetful").hidden = false;
  }
}

const labelOf = (item) => work.labels[item.row];
const allClasses = () => [...new Set([...review.classes, ...Object.values(work.labels)])];

/** The classes on offer for a sample, among which is any that it has been given here. */
function candidatesOf(item) {
  const label = labelOf(item);
  if (label === undefined || item.candidates.some(([name]) => name === label)) return item.candidates;
  return [...item.candidates, [label, typical.has(label) ? [typical.get(label)] : []]];
}

// What the user can do.

function go(next) {
  place = Math.max(0, Math.min(items.length, next));
  work.place = place;
  remember();
  draw();
  scrollTo(0, 0);
}

function choose(name) {
  const item = items[place];
  const isNew = !allClasses().includes(name);
  work.labels[item.row] = name;
  work.isSaved = false;
  $("last").textContent = `✓ ${isNew ? "New class " : ""}${name}, for sample ${item.sample}`;
  go(place + 1);
}

function accept() {
  if (place === items.length) save();
  else choose(candidatesOf(items[place])[active][0]);
}

function skip() {
  $("last").textContent = "";
  go(place + 1);
}

function back() {
  $("last").textContent = "";
  go(place - 1);
}

function clear() {
  delete work.labels[items[place].row];
  work.isSaved = false;
  $("last").textContent = "Label taken back";
  go(place);
}

function save() {
  const fragile = new RegExp(review.fragile, "i");
  const quoted = (text) => `"${fragile.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const { columns, data } = review.sheet;
  const lines = data.map((cells, line) =>
    cells
      .map((cell, column) => (columns[column] === "label" ? (labelOf(items[line]) ?? "") : cell))
      .map((cell) => (typeof cell === "string" ? quoted(cell) : cell)),
  );
  const text = [columns, ...lines].map((cells) => `${cells.join(",")}\n`).join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : "";
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  element("a", { href, download: review.fileName }).click();
  work.isSaved = true;
  remember();
  $("last").textContent = `Saved ${plural(items.filter(labelOf).length, "label")} as ${review.fileName}`;
  draw();
}

// Drawing.

function draw() {
  const item = items[place];
  const nLabelled = items.filter(labelOf).length;
  $("count").textContent = `${nLabelled} of ${items.length} labelled`;
  $("save").classList.toggle("due", !work.isSaved);
  items.forEach((each, index) => {
    $("progress").children[index].className = index === place ? "here" : labelOf(each) ? "labelled" : "";
  });
  $("end").hidden = Boolean(item);
  for (const id of ["work", "skip", "other", "accept"]) $(id).hidden = !item;
  $("back").disabled = place === 0;
  if (item) drawSample(item);
  else drawEnd(nLabelled);
}

function drawSample(item) {
  const label = labelOf(item);
  const candidates = candidatesOf(item);
  $("reason").textContent = item.reason[0].toUpperCase() + item.reason.slice(1);
  $("reason").className = item.given ? "check" : "";
  $("place").textContent = `${place + 1} / ${items.length}`;
  $("shown").replaceChildren(preview(`sample-${item.row}`) ?? element("h2", {}, item.sample));
  $("shown").classList.toggle("long", $("shown").querySelector("blockquote")?.textContent.length > 280);
  $("shown").scrollTop = 0;
  $("name").textContent = `Sample ${item.sample}${"x" in item ? `, at y = ${item.y} and x = ${item.x}` : ""}`;
  $("skip").firstElementChild.textContent = label ? "Next" : "Skip";
  $("candidates").replaceChildren(...candidates.map((each, rank) => candidateCard(item, each, rank)));
  activate(Math.max(0, candidates.findIndex(([name]) => name === label)));
  $("candidates").children[active].firstElementChild.focus({ preventScroll: true });
}

function roleOf(item, name) {
  if (name === labelOf(item)) return "✓ your label";
  if (name === item.given) return `given label, ${percent(item.doubt)} likely wrong`;
  if (name === item.proposed) return item.given ? "proposed" : `proposed, ${percent(1 - item.doubt)} sure`;
  return name === item.runner_up ? "runner-up" : "";
}

function candidateCard(item, [name, rows], rank) {
  const key = hasNumberKeys && element("kbd", {}, String(rank + 1));
  const handlers = { onclick: () => choose(name), onfocus: () => activate(rank) };
  const title = element("b", { dir: "auto" }, name);
  const button = element("button", handlers, key, title, element("em", {}, roleOf(item, name)));
  const examples = element("div", { className: "examples" }, ...rows.map((row) => preview(`example-${row}`)));
  compare(preview(`sample-${item.row}`), examples);
  return element("li", { className: name === labelOf(item) ? "chosen" : "" }, button, examples);
}

/** Put a row beside its examples, and mark the words and features that it shares with them. */
function compare(sample, examples) {
  if (!sample) return;
  if (examples.querySelector("dl:first-child")) {
    sample.classList.add("own");
    examples.prepend(sample);
  }
  const names = new Set([...sample.querySelectorAll("li span")].map((name) => name.textContent));
  for (const name of examples.querySelectorAll("li span")) {
    name.parentElement.classList.toggle("shared", names.has(name.textContent));
  }
  const WORD = /(\p{L}{5,})/u; // Shorter ones say little.
  const own = new Set(sample.querySelector("blockquote")?.textContent.toLowerCase().split(WORD));
  const marked = (part, index) => (index % 2 && own.has(part.toLowerCase()) ? element("mark", {}, part) : part);
  for (const text of examples.querySelectorAll("blockquote")) {
    text.replaceChildren(...text.textContent.split(WORD).map(marked));
  }
}

function activate(rank) {
  active = rank;
  [...$("candidates").children].forEach((card, index) => {
    card.classList.toggle("active", index === rank);
    card.firstElementChild.tabIndex = index === rank ? 0 : -1; // Tab must not change the choice.
  });
  $("accept").firstElementChild.textContent = `Accept ${candidatesOf(items[place])[rank][0]}`;
}

function drawEnd(nLabelled) {
  const nSkipped = items.length - nLabelled;
  const nAgreed = items.filter((item) => labelOf(item) === item.proposed).length;
  const added = allClasses().slice(review.classes.length);
  $("verdict").textContent = nSkipped ? `${nLabelled} labelled, ${nSkipped} skipped` : `All ${nLabelled} labelled`;
  $("summary").textContent =
    `You accepted ${plural(nAgreed, "proposal")} and corrected ${nLabelled - nAgreed}.` +
    (added.length ? ` New classes: ${added.join(", ")}.` : "");
  $("resume").hidden = !nSkipped;
  $("finish").focus();
}

// The list of all classes.

let options = [];
let selected = 0;

const folded = (name) => name.normalize("NFKC").toLowerCase().replace(/\s+/g, " ").trim();
const words = (name) => folded(name).split(/[\s_\-/.]+/).filter(Boolean);

/** The next round refuses a new class that has an old one's gist, so none is offered. */
function gist(name) {
  return /^[-+]?[0-9.]+(e[-+]?[0-9]+)?$/i.test(name) && !isNaN(name) ? Number(name) : folded(name).replace(/\.+$/, "");
}

/** How badly a class fits what was typed, from 0. */
function misfit(name, typed) {
  const own = words(name);
  const tests = [
    name === typed,
    gist(name) === gist(typed),
    own.join(" ").startsWith(words(typed).join(" ") || typed),
    words(typed).length && words(typed).every((word) => own.some((each) => each.startsWith(word))),
    folded(typed).split(" ").every((word) => folded(name).includes(word)),
  ];
  return tests.findIndex(Boolean);
}

function openPicker(typed) {
  $("search").value = typed;
  $("reminder").replaceChildren(preview(`sample-${items[place].row}`) ?? "");
  $("picker").showModal();
  drawOptions();
}

function drawOptions() {
  const typed = $("search").value.trim().normalize("NFC");
  const classes = allClasses();
  const added = classes.slice(review.classes.length);
  options = [...new Set([...added, ...items[place].likeliest, ...classes])];
  if (typed) {
    const fitting = options.map((name) => [misfit(name, typed), name]).filter(([rank]) => rank >= 0);
    options = fitting.sort((a, b) => a[0] - b[0]).map(([, name]) => name);
  }
  options = options.slice(0, MOST_OPTIONS);
  const rows = options.map((name) => [element("b", { dir: "auto" }, name), exampleOf(name)]);
  if (typed && !classes.some((name) => gist(name) === gist(typed))) {
    options.push(typed);
    rows.push([element("b", { className: "new" }, `+ Add the new class “${typed}”`)]);
  }
  const option = (parts, index) =>
    element("li", { id: `option-${index}`, role: "option", onclick: () => pick(index) }, ...parts);
  $("options").replaceChildren(...rows.map(option));
  select(0);
}

function exampleOf(name) {
  if (typical.has(name)) return preview(`example-${typical.get(name)}`);
  return preview(`sample-${items.find((item) => labelOf(item) === name)?.row}`);
}

function select(index) {
  selected = (index + options.length) % options.length;
  [...$("options").children].forEach((row, own) => row.setAttribute("aria-selected", own === selected));
  $("search").setAttribute("aria-activedescendant", `option-${selected}`);
  $(`option-${selected}`).scrollIntoView({ block: "nearest" });
}

function pick(index) {
  $("picker").close();
  choose(options[index]);
}

// Keys. Each of these gives what a key does, or nothing if that is left to the browser.

function pickerAction({ key, target }) {
  if (key === "ArrowDown") return () => select(selected + 1);
  if (key === "ArrowUp") return () => select(selected - 1);
  if (key === "Enter" && target !== $("close")) return () => pick(selected);
}

function pageAction({ key, target }) {
  if (key === "ArrowLeft") return back;
  if (key === "Enter") return target.closest("button") ? () => target.click() : accept;
  if (place === items.length) return;
  const buttons = [...$("candidates").querySelectorAll("button")];
  if (key === "ArrowRight") return skip;
  if (key === "ArrowDown") return () => buttons[(active + 1) % buttons.length].focus();
  if (key === "ArrowUp") return () => buttons.at(active - 1).focus();
  if (key === "Backspace" || key === "Delete") return labelOf(items[place]) && clear;
  if (hasClassKeys && review.classes.includes(key)) return () => choose(key);
  if (hasNumberKeys && /^[1-9]$/.test(key)) return () => buttons[key - 1]?.click();
  if (/^\S$/u.test(key)) return () => openPicker(key === "/" ? "" : key);
}

addEventListener("keydown", (event) => {
  let action = $("picker").open ? pickerAction(event) : pageAction(event);
  if (event.ctrlKey || event.metaKey || event.altKey) action = event.key === "s" && !event.altKey && save;
  if (!action || event.isComposing) return;
  event.preventDefault();
  // A key that is held down must not label samples that nobody has seen.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});

addEventListener("storage", () => {
  recall(); // Another tab has the same review.
  draw();
});

addEventListener("beforeunload", (event) => {
  if (!$("forgetful").hidden && !work.isSaved) event.preventDefault();
});

const clicks = {
  save,
  back,
  skip,
  accept,
  finish: save,
  other: () => openPicker(""),
  close: () => $("picker").close(),
  picker: (event) => event.target === $("picker") && $("picker").close(),
  resume: () => go(items.findIndex((item) => !labelOf(item))),
};
for (const [id, action] of Object.entries(clicks)) $(id).addEventListener("click", action);
$("search").addEventListener("input", drawOptions);

if (hasClassKeys) $("typing").textContent = "Press its key";
items.forEach((_, index) => $("progress").append(element("i", { onclick: () => go(index) })));
recall();
go(work.place);
