"use strict";

// How many are drawn at first, and added by each press of "Show more".
const CLASSES_AT_ONCE = 5000;
const CARDS_AT_ONCE = 400;
const CHIPS_SHOWN = 4;
const TURNS_SHOWN = 4;
const NAMED_BOXES = 30;
const SHORT_TEXT = 24;
const UNLABELLED = "(unlabelled)";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const colours = new Map(data.colours);
const chosen = { view: data.audit ? "findings" : "sample", split: null, class: null, kind: null };
// The rows that Next and Previous step through, and which of them is enlarged.
const enlarged = { cards: [], position: 0 };

for (const split of data.splits) {
  const cards = [...split.cards, ...split.faultyCards];
  split.byRow = new Map(cards.map((card) => [card.row, Object.assign(card, { split })]));
}
const allCards = data.splits.flatMap((split) => [...split.byRow.values()]);

// ---- Small helpers

// Strings among the children become text nodes, so a dataset's text is never read as markup.
function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function styled(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(name, value);
  return node;
}

function labelled(node, label) {
  node.setAttribute("aria-label", label);
  return node;
}

// One of black and white has a contrast of 4.58 or more on any colour.
function inkFor(rgb) {
  const linear = (level) => (level <= 10 ? level / 3294 : ((level / 255 + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = rgb.map(linear);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? "#000" : "#fff";
}

const coloured = (node, rgb) => (rgb ? styled(node, { "--colour": `rgb(${rgb})` }) : node);
const ownDirection = (node) => Object.assign(node, { dir: "auto" });
const image = (className, src, alt) => Object.assign(make("img", className), { src, alt });
const figure = (count) => count.toLocaleString("en");
const plural = (count, one, many = `${one}s`) => `${figure(count)} ${count === 1 ? one : many}`;
const percent = (share) => `${100 * share}%`;
const rounded = (share) => (share && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const sentences = (...parts) => parts.flat().filter(Boolean).join(" ");
const chosenSplits = () => (chosen.split ? [chosen.split] : data.splits);
const className = (name) => name || "(empty)";
const placeOf = (card) => `${card.split.name} #${card.row}`;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function titleOf(name) {
  return data.splits.flatMap((split) => split.fields).find((field) => field.name === name)?.title ?? name;
}

function byteSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// Fills a list a part at a time, so that a very long one opens at once.
function fill(list, items, draw, atOnce) {
  function add(start) {
    const nodes = items.slice(start, start + atOnce).map((item, at) => draw(item, start + at));
    list.append(...nodes);
    const rest = items.length - start - nodes.length;
    if (rest) {
      const more = list.appendChild(make("button", "more", `Show more (${figure(rest)} left)`));
      more.onclick = () => {
        const [first] = add(start + atOnce);
        (first.querySelector("button") ?? first).focus();
        more.remove();
      };
    }
    return nodes;
  }
  list.replaceChildren();
  add(0);
}

// A button that sets one filter. Pressed again, it goes back to `otherwise`.
function filterButton(filter, value, button, otherwise = null) {
  button.setAttribute("aria-pressed", chosen[filter] === value);
  button.filterValue = value;
  button.onclick = () => {
    chosen[filter] = chosen[filter] === value ? otherwise : value;
    for (const other of button.parentNode.querySelectorAll("[aria-pressed]")) {
      other.setAttribute("aria-pressed", other.filterValue === chosen[filter]);
    }
    if (filter === "class" || filter === "kind") showRows();
    else show();
  };
  return button;
}

// ---- A row

function drawBox({ corners: [left, top, right, bottom], name }, { width, height }) {
  const box = make("div", top < height / 10 ? "box high" : "box", name && make("span", "", name));
  return styled(coloured(box, colours.get(name)), {
    "--ink": inkFor(colours.get(name)),
    left: percent(Math.min(left, right) / width),
    top: percent(Math.min(top, bottom) / height),
    width: percent(Math.abs(right - left) / width),
    height: percent(Math.abs(bottom - top) / height),
  });
}

function drawPicture(card) {
  const { picture, mask, boxes, classes } = card;
  const alt = `Picture of ${placeOf(card)}${classes.length ? `: ${classes.join(", ")}` : ""}`;
  const frame = make(
    "div",
    sentences("picture", picture.tiny && "tiny", boxes.length > NAMED_BOXES && "crowded"),
    picture.src && image("image", picture.src, alt),
    mask && image("mask", mask, picture.src ? "" : alt),
    boxes.map((box) => drawBox(box, picture)),
  );
  return make("div", "stage", styled(frame, { "--shape": picture.width / picture.height }));
}

function drawTurns({ turns, more }, most) {
  const drawTurn = ([speaker, text]) =>
    make(
      "div",
      /^(user|human)$/i.test(speaker) ? "turn asks" : "turn",
      make("p", "speaker", speaker),
      ownDirection(make("p", "said", text)),
    );
  const shown = turns.slice(0, most);
  const rest = more + turns.length - shown.length;
  return [...shown.map(drawTurn), rest && make("p", "quiet", `and ${plural(rest, "more turn")}`)];
}

function drawAudio(src, label) {
  const player = Object.assign(make("audio"), { controls: true, preload: "none", src });
  player.onerror = () => player.replaceWith(make("p", "problem", "This browser cannot play it."));
  // One at a time.
  player.onplay = () => document.querySelectorAll("audio").forEach((a) => a !== player && a.pause());
  return labelled(player, label);
}

function drawValue(card, field, value, isEnlarged) {
  if (value === null) return make("dd", "missing", "missing");
  if (typeof value === "string") {
    return ownDirection(make("dd", field.type.endsWith("string") && "prose", value));
  }
  const label = `${field.title} of ${placeOf(card)}`;
  return make(
    "dd",
    "rich",
    value.turns && drawTurns(value, isEnlarged ? Infinity : TURNS_SHOWN),
    value.src && image("", value.src, label),
    value.audio && drawAudio(value.audio, label),
    value.text && make("p", "quiet", value.text),
    value.note && make("p", "flag", value.note),
  );
}

// On a card, the fields `elsewhere` are shown in another way, unless they are missing.
function drawValues(card, elsewhere, isEnlarged) {
  const pairs = card.split.fields.flatMap((field, at) => {
    const value = card.values[at];
    if (value !== null && elsewhere.includes(field.name)) return [];
    const node = drawValue(card, field, value, isEnlarged);
    const isLong = node.className === "rich" || (node.className === "prose" && value.length > SHORT_TEXT);
    return [ownDirection(make("dt", isLong && "above", field.title)), node];
  });
  return make("dl", "values", pairs);
}

function drawFlags({ problem, flags = [] }) {
  const notes = flags.map((flag) => make("p", "flag", flag));
  return make("div", "flags", problem && make("p", "problem", problem), notes);
}

const drawChip = (name, rgb, ...more) => coloured(make("span", "chip", className(name), ...more), rgb);

function drawChips(names) {
  const more = names.length > CHIPS_SHOWN && make("span", "quiet", `+${names.length - CHIPS_SHOWN}`);
  const chips = names.slice(0, CHIPS_SHOWN).map((name) => drawChip(name, colours.get(name)));
  return make("div", "chips", chips, more);
}

// `cards` are those that the enlarged row steps through. The fields `stressed` are always listed.
function drawCard(cards, position, stressed = []) {
  const card = cards[position];
  const fileName = card.picture && card.values[card.split.fields.findIndex((f) => f.name === "file_name")];
  const hasName = typeof fileName === "string";
  const elsewhere = [...(card.drawn ?? []), hasName && "file_name"].filter((name) => !stressed.includes(name));
  if (card.classes.length) elsewhere.push(card.split.classField);
  const open = labelled(make("button", "open", placeOf(card)), `Enlarge ${placeOf(card)}`);
  const origin = make("div", "origin quiet", hasName && make("span", "", fileName), open);
  const node = make(
    "article",
    "card",
    card.picture && drawPicture(card),
    drawFlags(card),
    drawValues(card, elsewhere, false),
    make("footer", "", drawChips(card.classes), origin),
  );
  node.dataset.position = position;
  node.onclick = ({ target }) => {
    const isSelecting = target !== open && getSelection().containsNode(target, true) && `${getSelection()}`;
    if (!target.closest("audio") && !isSelecting) enlarge(cards, position);
  };
  return node;
}

// ---- The enlarged row

function enlarge(cards, position) {
  Object.assign(enlarged, { cards, position: (position + cards.length) % cards.length });
  const card = cards[enlarged.position];
  const regions = (card.regions ?? []).map(([name, rgb, share]) =>
    drawChip(name, rgb, " ", make("span", "quiet", rounded(share))),
  );
  const about = make("div", "about", drawFlags(card), make("div", "chips", regions), drawValues(card, [], true));
  byId("place").textContent = placeOf(card);
  byId("position").textContent = `${figure(enlarged.position + 1)} of ${figure(cards.length)}`;
  byId("row").replaceChildren(...(card.picture ? [drawPicture(card)] : []), about);
  byId("row").scrollTop = 0;
  byId("detail").classList.toggle("pictured", Boolean(card.picture));
  if (byId("detail").open) return;
  byId("detail").showModal();
  byId("next").focus(); // With `autofocus`, the browser would also try this while the page loads.
}

function step(by) {
  // The focus would be lost with the row that holds it.
  if (byId("row").contains(document.activeElement)) byId("row").focus();
  enlarge(enlarged.cards, enlarged.position + by);
}

function showLayer(layer, isShown) {
  document.body.classList.toggle(`no-${layer}`, !isShown);
  for (const box of document.querySelectorAll(`[data-layer=${layer}]`)) box.checked = isShown;
}

function setUpDetail() {
  const detail = byId("detail");
  const toggle = (layer) => showLayer(layer, document.body.classList.contains(`no-${layer}`));
  const keys = new Map([
    ["arrowleft", () => step(-1)],
    ["arrowright", () => step(1)],
    ["b", () => toggle("boxes")],
    ["m", () => toggle("masks")],
  ]);
  byId("previous").onclick = () => step(-1);
  byId("next").onclick = () => step(1);
  byId("close").onclick = () => detail.close();
  detail.onclick = ({ target }) => {
    if (target === detail) detail.close(); // The backdrop
  };
  detail.onkeydown = (event) => {
    const action = keys.get(event.key.toLowerCase());
    // A player has its own use for the arrows, as the browser has with a modifier.
    if (!action || event.altKey || event.ctrlKey || event.metaKey || event.target.closest("audio")) return;
    event.preventDefault();
    action();
  };
  detail.onclose = () => {
    if (detail.open) return;
    byId("row").replaceChildren(); // This stops its audio.
    document.querySelector(`.card[data-position="${enlarged.position}"] .open`)?.focus();
  };
}

// ---- Classes

// Counts are added up only over splits that count the same thing.
function countedSplits() {
  if (chosen.split) return chosen.split.counts.length ? [chosen.split] : [];
  return data.splits.filter((s) => (data.classField ? s.classField === data.classField : s.inMasks));
}

// A class that only another split has is listed with 0.
function classCounts() {
  const counted = countedSplits();
  const alike = data.splits.filter((split) => counted.some((c) => c.classField === split.classField));
  const names = new Set(alike.flatMap((split) => split.counts.map(([name]) => name)));
  const counts = new Map([...colours.keys()].filter((name) => names.has(name)).map((name) => [name, 0]));
  for (const [name, count] of counted.flatMap((split) => split.counts)) {
    counts.set(name, counts.get(name) + count);
  }
  return counts;
}

// A row of the chosen split is preferred, and then one with few other classes.
function classExamples() {
  const rank = (card) => (chosenSplits().includes(card.split) ? 0 : 1e6) + (card.picture ? 0 : 1e3) + card.classes.length;
  const cards = data.splits.flatMap((split) => split.cards).sort((one, other) => rank(other) - rank(one));
  return new Map(cards.flatMap((card) => card.classes.map((name) => [name, card])));
}

function classNotes(counts, found, examples) {
  const counted = countedSplits();
  const missing = sum(counted, (split) => split.missing ?? 0);
  const unlisted = sum(counted, (split) => split.unlisted ?? 0);
  const unseen = [...counts].filter(([name, count]) => count && !examples.has(name)).length;
  const lacks = data.classField ? titleOf(data.classField) : "masks";
  return sentences(
    found < counts.size && `Found ${figure(found)} of ${figure(counts.size)}.`,
    chosenSplits()
      .filter((split) => !counted.includes(split))
      .map((split) => `${split.name} has no ${lacks}, so its ${plural(split.rows, "row is", "rows are")} not counted.`),
    missing && `The class is missing in ${plural(missing, "row")}.`,
    unlisted && `There was no room to list ${plural(unlisted, "rarer class", "rarer classes")}.`,
    unseen && !data.where.length && `${plural(unseen, "class has", "classes have")} no example on this page.`,
  );
}

function showClasses() {
  const [counts, counted, examples] = [classCounts(), countedSplits(), classExamples()];
  const total = sum(counted, (split) => split.whole) || 1;
  const most = [...counts.values()].reduce((one, other) => Math.max(one, other), 1);
  const wanted = byId("search").value.trim().toLowerCase();
  const orders = {
    stored: () => 0,
    most: (one, other) => other[1] - one[1],
    fewest: (one, other) => one[1] - other[1],
    name: (one, other) => byName(one[0], other[0]),
  };
  const found = [...counts].filter(([name]) => name.toLowerCase().includes(wanted));
  const hasPictures = allCards.some((card) => card.picture?.src && !card.mask && !card.boxes.length);

  function drawClass([name, count], position) {
    const tally = make(
      "span",
      "tally",
      make("span", "", className(name)),
      make("span", "", figure(count)),
      make("span", "quiet", rounded(count / total)),
      styled(make("span", "bar"), { width: count ? `max(3px, ${percent(count / most)})` : 0 }),
    );
    const src = examples.get(name)?.picture?.src;
    const example = hasPictures && (src ? image("example", src, "") : make("span", "example"));
    const button = Object.assign(make("button", "class", example, tally), { title: name });
    button.tabIndex = position ? -1 : 0;
    return filterButton("class", name, coloured(button, colours.get(name)));
  }

  fill(byId("classes"), found.sort(orders[byId("sort").value]), drawClass, CLASSES_AT_ONCE);
  const [first] = counted;
  byId("counted").textContent = !first ? "" : first.inMasks ? "in sampled masks" : `by ${titleOf(first.classField)}`;
  byId("class-notes").textContent = classNotes(counts, found.length, examples);
}

// The list is one stop for the Tab key, however long it is. The arrows move within it.
function setUpClasses() {
  const list = byId("classes");
  list.addEventListener("focusin", ({ target }) => {
    if (!target.matches(".class")) return;
    for (const button of list.querySelectorAll('.class[tabindex="0"]')) button.tabIndex = -1;
    target.tabIndex = 0;
  });
  list.onkeydown = (event) => {
    const buttons = [...list.children];
    const at = buttons.indexOf(event.target);
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: Infinity }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    buttons[Math.max(0, Math.min(to, buttons.length - 1))].focus();
  };
  byId("search").oninput = byId("sort").onchange = showClasses;
}

// ---- The sample and the findings

function showLegend(cards) {
  const regions = new Map(cards.flatMap((card) => card.regions ?? []).map(([name, rgb]) => [name, rgb]));
  const chips = [...regions].sort(([one], [other]) => byName(one, other)).map(([name, rgb]) => drawChip(name, rgb));
  const known = chosenSplits().find((split) => split.maskNames)?.maskNames;
  const note = known ? [make("span", "quiet", `Named as in ${known}, going by the file names and the masks.`)] : [];
  byId("legend").hidden = !regions.size;
  byId("legend").replaceChildren(make("span", "quiet", "Masks"), ...chips, ...note);
}

function showSample() {
  const hasClass = (card) => chosen.class === null || card.classes.includes(chosen.class);
  const cards = chosenSplits()
    .flatMap((split) => split.cards.filter(hasClass).map((card, at, own) => [(at + 0.5) / own.length, card]))
    .sort((one, other) => one[0] - other[0]) // Spreads each split over the grid.
    .map(([, card]) => card);
  fill(byId("grid"), cards, (_, position) => drawCard(cards, position), CARDS_AT_ONCE);
  showLegend(cards);
  const rows = plural(cards.length, "sampled row");
  if (chosen.class === null) return rows;
  const others = data.splits.filter((split) => split.cards.some(hasClass)).map((split) => split.name);
  const hint = !cards.length && others.length ? `. There is an example in ${others.join(", ")}.` : "";
  return `${rows} with ${className(chosen.class)}${hint}`;
}

function showFindings() {
  const kinds = data.audit.kinds.filter(({ kind }) => chosen.kind === null || kind === chosen.kind);
  const splits = new Map(data.splits.map((split) => [split.name, split]));
  const findings = kinds
    .flatMap(({ kind, findings }) => findings.map((finding) => ({ kind, ...finding })))
    .filter(({ rows }) => !chosen.split || rows.some(([name]) => name === chosen.split.name));
  const cards = [];
  for (const finding of findings) {
    const own = finding.rows.flatMap(([name, row]) => splits.get(name).byRow.get(row) ?? []);
    finding.positions = own.map((card) => cards.push(card) - 1);
  }

  function drawFinding({ kind, cause, count, positions }) {
    const stressed = { conflict: data.audit.labels, label: data.audit.labels, box: ["boxes"] }[kind];
    const hidden = count - positions.length;
    return make(
      "section",
      positions.length > 2 ? "finding wide" : "finding",
      make("h2", "", make("b", "", kind), " ", cause),
      make("div", "side-by-side", positions.map((position) => drawCard(cards, position, stressed))),
      hidden && make("p", "quiet", `and ${plural(hidden, "more row")}`),
    );
  }

  fill(byId("findings"), findings, drawFinding, CARDS_AT_ONCE / 2);
  showLegend(cards);
  const total = sum(kinds, ({ count }) => count);
  const held = sum(kinds, (kind) => kind.findings.length);
  if (!total) return `Nothing is wrong in ${plural(data.audit.rows, "row")}.`;
  return sentences(
    `${findings.length < total ? `${figure(findings.length)} of ` : ""}${plural(total, "finding")}.`,
    held < total && "To list all, run mindrecord audit --json.",
  );
}

function showRows() {
  const isSample = chosen.view === "sample";
  byId(isSample ? "findings" : "grid").replaceChildren();
  byId("status").textContent = isSample ? showSample() : showFindings();
}

// ---- The whole page

function showSummary(splits) {
  const classes = [...classCounts().keys()].filter((name) => name !== UNLABELLED).length;
  const [rows, matches] = [sum(splits, (split) => split.rows), sum(splits, (split) => split.matches)];
  const facts = {
    Rows: figure(rows),
    ...(classes && { Classes: figure(classes) }),
    Shards: figure(sum(splits, (split) => split.shards)),
    Size: byteSize(sum(splits, (split) => split.bytes)),
  };
  const entry = (name, value) => make("div", "", make("dt", "", name), make("dd", "", value));
  byId("facts").replaceChildren(...Object.entries(facts).map((fact) => entry(...fact)));
  const fields = new Map(splits.flatMap((s) => s.fields).map((f) => [`${f.title} ${f.type}`, f]));
  const drawField = ({ name, title, type }) => entry(title, name === title ? type : `${type}, stored as ${name}`);
  byId("fields").replaceChildren(...[...fields.values()].map(drawField));

  const description = byId("description");
  description.textContent = [...new Set(splits.map((s) => s.description))].join("\n").trim();
  description.tabIndex = description.textContent ? 0 : -1; // It may scroll.
  byId("filter").replaceChildren(
    "Filtered by ",
    make("code", "", data.where.map((condition) => `--where ${condition}`).join(" ")),
    `: ${figure(matches)} of ${plural(rows, "row")} ${matches === 1 ? "matches" : "match"}.`,
    data.audit ? " Only those were audited." : "",
    data.classField ? " Class counts are of all rows." : "",
  );
}

function show() {
  if (!classCounts().has(chosen.class)) chosen.class = null;
  byId("audit").hidden = chosen.view === "sample";
  byId("balance").hidden = chosen.view !== "sample" || !data.splits.some((split) => split.counts.length);
  showSummary(chosenSplits());
  showClasses();
  showRows();
}

const drawTab = (name, count) => make("button", "", name, " ", make("span", "quiet", count));

function setUpSplits() {
  function tab(split, name, splits) {
    const [rows, matches] = ["rows", "matches"].map((key) => figure(sum(splits, (each) => each[key])));
    return filterButton("split", split, drawTab(name, data.where.length ? `${matches} of ${rows}` : rows));
  }
  byId("splits").append(tab(null, "All", data.splits), ...data.splits.map((s) => tab(s, s.name, [s])));
  byId("splits").hidden = data.splits.length < 2;
}

function setUpAudit({ kinds, content, labels, rows, kept }) {
  const tab = (view, name, count) => filterButton("view", view, drawTab(name, figure(count)), view);
  byId("views").append(
    tab("findings", "Findings", sum(kinds, ({ count }) => count)),
    tab("sample", "Sample", sum(data.splits, (split) => split.cards.length)),
  );
  for (const { kind, count } of kinds) {
    const button = make("button", "kind", make("span", "", kind), " ", make("span", "", figure(count)));
    byId("kinds").append(filterButton("kind", kind, button));
  }
  const list = (names) => names.map(titleOf).join(", ") || "none";
  byId("audited").textContent = sentences(
    `Content: ${list(content)}. Labels: ${list(labels)}.`,
    !content.length && "The rows were not compared. Name the columns to compare with --content.",
    kept < rows && `Cleaning would keep ${figure(kept)} of ${plural(rows, "row")}.`,
  );
}

function start() {
  document.title = byId("title").textContent = data.title;
  const has = { boxes: allCards.some((card) => card.boxes?.length), masks: allCards.some((card) => card.mask) };
  for (const box of document.querySelectorAll("[data-layer]")) {
    box.parentNode.hidden = !has[box.dataset.layer];
    box.onchange = () => showLayer(box.dataset.layer, box.checked);
  }
  byId("losses").textContent = data.losses ?? "";
  byId("losses").hidden = !data.losses;
  byId("filter").hidden = !data.where.length;
  byId("notices").hidden = !data.losses && !data.where.length;
  byId("views").hidden = !data.audit;
  byId("skip").onclick = (event) => (event.preventDefault(), byId("main").focus());
  if (data.audit) setUpAudit(data.audit);
  setUpSplits();
  setUpClasses();
  setUpDetail();

  const pictures = allCards.flatMap((card) => card.picture ?? []);
  const shapes = pictures.map(({ width, height }) => width / height).sort((a, b) => a - b);
  const isBusy = has.boxes || has.masks || data.splits.some((split) => split.fields.length > 3);
  const small = pictures.every((picture) => picture.tiny) ? 130 : 160;
  styled(byId("main"), {
    "--card": `${!pictures.length ? 290 : isBusy ? 220 : small}px`,
    "--ratio": Math.min(2, Math.max(0.75, shapes[shapes.length >> 1] ?? 1)),
  });
  show();
}

start();
