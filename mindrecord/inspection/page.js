"use strict";

const CLASSES_LISTED = 200;
const CHIPS_SHOWN = 4;
const VALUES_SHOWN = 8;
const SHORT_TEXT = 24;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const colours = new Map(data.colours);
const allCards = data.splits.flatMap((split) => split.cards);
const chosen = { split: null, class: null };

// Strings among the children become text nodes, so a dataset's text is never read as markup.
function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child));
  return node;
}

function styled(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(name, value);
  return node;
}

const coloured = (node, rgb) => styled(node, { "--colour": `rgb(${rgb})` });
const figure = (count) => count.toLocaleString("en");
const percent = (share) => `${100 * share}%`;
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const chosenSplits = () => (chosen.split ? [chosen.split] : data.splits);
const className = (name) => name || "(empty)";

function byteSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// A button that sets one filter. The page is drawn anew, so the focus is put back by hand.
function filterButton(filter, value, button) {
  button.setAttribute("aria-pressed", chosen[filter] === value);
  button.onclick = () => {
    const list = button.parentNode;
    const position = [...list.children].indexOf(button);
    chosen[filter] = chosen[filter] === value ? null : value;
    show();
    list.children[position].focus();
  };
  return button;
}

function drawBox({ corners: [left, top, right, bottom], name, colour }, { width, height }) {
  const box = make("div", top < height / 10 ? "box high" : "box", name && make("span", "clip", name));
  return styled(coloured(box, colour), {
    left: percent(left / width),
    top: percent(top / height),
    width: percent((right - left) / width),
    height: percent((bottom - top) / height),
  });
}

function drawPicture({ picture, mask, boxes }) {
  const layer = (className, src) => src && Object.assign(make("img", className), { src, alt: "" });
  const frame = make(
    "div",
    picture.tiny ? "picture tiny" : "picture",
    layer("image", picture.src),
    layer("mask", mask),
    ...boxes.map((box) => drawBox(box, picture)),
  );
  return make("div", "stage", styled(frame, { "--shape": picture.width / picture.height }));
}

function drawValues(split, values) {
  const texts = new Set(split.fields.filter((f) => f.type === "string").map((f) => f.name));
  const pair = ([name, text]) => [
    make("dt", texts.has(name) && text.length > SHORT_TEXT ? "clip above" : "clip", name),
    Object.assign(make("dd", texts.has(name) && "prose", text), { dir: "auto" }),
  ];
  return make("dl", "values", ...values.flatMap(pair));
}

function drawChips(names) {
  const chip = (name) => coloured(make("span", "chip clip", className(name)), colours.get(name));
  const more = names.length > CHIPS_SHOWN && make("span", "quiet", `+${names.length - CHIPS_SHOWN}`);
  return names.length > 0 && make("div", "chips", ...names.slice(0, CHIPS_SHOWN).map(chip), more);
}

function drawCard(split, card) {
  const values = card.values.filter(([name]) => name !== split.classField);
  const [, fileName] = card.values.find(([name]) => name === "file_name") ?? [];
  const place = `${split.name} #${card.row}`;
  const problem = () => card.problem && make("p", "problem", card.problem);
  const origin = [card.picture && fileName, place].map((text) => text && make("span", "clip", text));
  const node = make(
    "article",
    "card",
    card.picture && drawPicture(card),
    problem(),
    !card.picture && drawValues(split, values.slice(0, VALUES_SHOWN)),
    make("footer", "", drawChips(card.classes), make("div", "origin quiet", ...origin)),
  );
  node.tabIndex = 0;
  node.onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), node.click());
  node.onclick = () => {
    const bar = make("form", "", make("span", "clip", place), make("button", "quiet", "Close"));
    bar.method = "dialog";
    const parts = [card.picture && drawPicture(card), problem(), drawValues(split, card.values)];
    byId("detail").replaceChildren(make("div", "", bar, ...parts));
    byId("detail").showModal();
  };
  return node;
}

function classCounts() {
  const counts = new Map([...colours.keys()].map((name) => [name, 0]));
  for (const [name, count] of chosenSplits().flatMap((split) => split.counts)) {
    counts.set(name, counts.get(name) + count);
  }
  return [...counts];
}

function showClasses() {
  const counts = classCounts();
  const total = sum(chosenSplits(), (split) => split.whole) || 1;
  const most = counts.reduce((most, [, count]) => Math.max(most, count), 1);
  const wanted = byId("search").value.toLowerCase();
  const found = counts.filter(([name]) => name.toLowerCase().includes(wanted));
  const buttons = found.slice(0, CLASSES_LISTED).map(([name, count]) => {
    const button = make(
      "button",
      "class",
      make("span", "clip", className(name)),
      make("span", "", figure(count)),
      make("span", "quiet", `${((100 * count) / total).toFixed(1)}%`),
      styled(make("span", "bar"), { width: count ? `max(3px, ${percent(count / most)})` : 0 }),
    );
    button.title = name;
    return filterButton("class", name, coloured(button, colours.get(name)));
  });
  const more = found.length - buttons.length;
  const rest = more ? [make("p", "quiet", `and ${figure(more)} more`)] : [];
  byId("classes").replaceChildren(...buttons, ...rest);
}

function showSummary(splits) {
  const facts = {
    Rows: figure(sum(splits, (split) => split.rows)),
    ...(colours.size && { Classes: figure(colours.size) }),
    Shards: figure(sum(splits, (split) => split.shards)),
    Size: byteSize(sum(splits, (split) => split.bytes)),
  };
  const entry = (name, value) => make("div", "", make("dt", "clip", name), make("dd", "", value));
  byId("facts").replaceChildren(...Object.entries(facts).map((fact) => entry(...fact)));
  const fields = new Map(splits.flatMap((s) => s.fields).map((f) => [`${f.name} ${f.type}`, f]));
  byId("fields").replaceChildren(
    ...[...fields.values()].map((f) => Object.assign(entry(f.name, f.type), { title: f.notes })),
  );
  byId("description").textContent = [...new Set(splits.map((s) => s.description))].join("\n").trim();
  const counted = splits.map((s) => (s.classField ? `by ${s.classField}` : "in sampled masks"));
  byId("counted").textContent = [...new Set(counted)].join(", ");
}

function showCards(splits) {
  const shown = splits.flatMap((split) =>
    split.cards
      .filter((card) => chosen.class === null || card.classes.includes(chosen.class))
      .map((card, position, cards) => ({ split, card, turn: (position + 0.5) / cards.length })),
  );
  shown.sort((one, other) => one.turn - other.turn); // Spreads each split over the grid.
  const nodes = document.createDocumentFragment();
  for (const { split, card } of shown) nodes.append(drawCard(split, card));
  byId("grid").replaceChildren(nodes);
  const rows = `${figure(shown.length)} sampled row${shown.length === 1 ? "" : "s"}`;
  byId("status").textContent = chosen.class === null ? rows : `${rows} with ${className(chosen.class)}`;
}

function show() {
  const button = (split, name, rows) =>
    filterButton("split", split, make("button", "clip", name, make("span", "quiet", figure(rows))));
  byId("splits").replaceChildren(
    button(null, "All", sum(data.splits, (split) => split.rows)),
    ...data.splits.map((split) => button(split, split.name, split.rows)),
  );
  showSummary(chosenSplits());
  showClasses();
  showCards(chosenSplits());
}

function start() {
  document.title = byId("title").textContent = data.title;
  const hasBoxes = allCards.some((card) => card.boxes?.length);
  const hasMasks = allCards.some((card) => card.mask);
  byId("show-boxes").hidden = !hasBoxes;
  byId("show-masks").hidden = !hasMasks;
  byId("splits").hidden = data.splits.length < 2;
  byId("balance").hidden = !colours.size;
  byId("search").hidden = colours.size <= 12;
  byId("search").oninput = showClasses;
  byId("detail").onclick = ({ target }) => target === byId("detail") && target.close();

  const pictures = allCards.flatMap((card) => card.picture ?? []);
  const shapes = pictures.map(({ width, height }) => width / height).sort((a, b) => a - b);
  const small = pictures.every((picture) => picture.tiny) ? 120 : 160;
  styled(byId("grid"), {
    "--card": `${!pictures.length ? 290 : hasBoxes || hasMasks ? 220 : small}px`,
    "--ratio": Math.min(2, Math.max(0.75, shapes[shapes.length >> 1] ?? 1)),
  });
  show();
}

start();
