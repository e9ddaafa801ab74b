// Draws the flame graph. Names reach the page only through textContent, so they stay text.

const ROW_PIXELS = 21;
const MIN_PIXELS = 1.5;
const MIN_LABEL_PIXELS = 26;
const LETTER_PIXELS = 7.3;

const element = (id) => document.getElementById(id);
const flame = element("flame");
const search = element("search");
const boxes = new Map(); // the drawn nodes' elements
let graphs, graph, nodes, zoomed, selected;

/** The root, then every node after its parent. Siblings stand in the order of their names. */
function growTree() {
  const root = { name: "all", binary: "", kind: "process", weight: graph.total, own: 0, samples: graph.totalSamples };
  const tree = [{ ...root, depth: 0, start: 0, children: [] }];
  graph.parent.forEach((above, i) => {
    const [name, binary, kind] = graph.frames[graph.frame[i]];
    const parent = tree[above + 1];
    const cost = { weight: graph.weight[i], own: graph.own[i], samples: graph.samples[i] };
    tree.push({ name, binary, kind, ...cost, parent, depth: parent.depth + 1, children: [] });
    parent.children.push(tree.at(-1));
  });
  for (const node of tree) {
    let start = node.start;
    for (const child of node.children.sort((a, b) => (a.name > b.name) - (a.name < b.name))) {
      child.start = start;
      start += child.weight;
    }
  }
  return tree;
}

const percent = (weight) => `${((100 * weight) / (graph.total || 1)).toFixed(1)}%`;

function amount(weight) {
  if (!graph.isTime) return weight.toLocaleString("en");
  const [size, unit] = [[1e9, "s"], [1e6, "ms"]].find(([size]) => weight >= size) ?? [1e3, "µs"];
  return `${(weight / size).toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`;
}

function describe(node) {
  const name = document.createElement("code");
  name.textContent = node.name;
  const samples = `${node.samples.toLocaleString("en")} samples`;
  const facts = [`${percent(node.weight)} (${amount(node.weight)})`, `${percent(node.own)} its own`, samples];
  element("detail").replaceChildren(name, [...facts, node.binary].filter(Boolean).join(" · "));
}

/** Between 0 and 1, and always the same for one name. */
function shade(name) {
  let hash = 0;
  for (const letter of name) hash = (hash * 31 + letter.codePointAt(0)) % 1009;
  return hash / 1009;
}

/** Where a qualified name does not fit, its last part says more than its first. */
function label(name, pixels) {
  if ((name.length + 1) * LETTER_PIXELS <= pixels) return name;
  const bare = name.replace(/<.*>/, "").replace(/\([^()]*\)( const)?$/, "");
  return bare.match(/(?:::|\.)(~?[A-Za-z_]\w*)$/)?.[1] ?? name;
}

function addBox(node, left, width, pixels) {
  const box = document.createElement("div");
  box.className = `frame ${node.kind}`;
  box.classList.toggle("above", node.depth < zoomed.depth);
  box.classList.toggle("match", Boolean(node.matches));
  box.classList.toggle("holds-match", Boolean(node.holdsMatch) && !node.children.some(isWide(pixels)));
  box.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${node.depth * ROW_PIXELS}px`;
  box.style.setProperty("--shade", shade(node.name));
  if (width * pixels >= MIN_LABEL_PIXELS) box.textContent = label(node.name, width * pixels);
  box.title = `${node.name}\n${percent(node.weight)}`;
  box.node = node;
  boxes.set(node, box);
}

const isWide = (pixels) => (node) => node.weight * pixels >= MIN_PIXELS * zoomed.weight;

function draw() {
  const pixels = flame.clientWidth;
  const whole = zoomed.weight || 1;
  const drawn = document.createDocumentFragment();
  let depth = 0;
  boxes.clear();
  for (let node = zoomed.parent; node; node = node.parent) addBox(node, 0, 1, pixels);
  for (const waiting = [zoomed]; waiting.length; ) {
    const node = waiting.pop();
    addBox(node, (node.start - zoomed.start) / whole, node.weight / whole, pixels);
    waiting.push(...node.children.filter(isWide(pixels)));
    depth = Math.max(depth, node.depth);
  }
  boxes.forEach((box) => drawn.append(box));
  flame.replaceChildren(drawn);
  flame.style.height = `${(depth + 1) * ROW_PIXELS}px`;
  const isCut = flame.scrollHeight > flame.clientHeight;
  element("deeper").textContent = isCut ? "scroll for deeper frames ↓" : "";
  element("reset").disabled = !zoomed.parent;
  select(boxes.has(selected) ? selected : zoomed);
}

function select(node) {
  boxes.get(selected)?.classList.remove("selected");
  selected = node;
  boxes.get(node).classList.add("selected");
  describe(node);
}

function zoom(node) {
  zoomed = selected = node;
  draw();
}

function markMatches() {
  const wanted = search.value.trim().toLowerCase();
  let weight = 0;
  for (const node of nodes) {
    node.matches = Boolean(wanted && node.parent) && node.name.toLowerCase().includes(wanted);
    node.insideMatch = node.parent?.matches || node.parent?.insideMatch;
    node.holdsMatch = false;
    // A sample counts once, however many of its frames match.
    if (node.matches && !node.insideMatch) weight += node.weight;
  }
  for (const node of nodes.slice(1).reverse()) node.parent.holdsMatch ||= node.matches || node.holdsMatch;
  const found = weight ? `${graph.pruned ? "at least " : ""}${percent(weight)} matched` : "no match";
  element("matched").value = wanted ? found : "";
  flame.classList.toggle("searching", weight > 0);
  draw();
}

/** Zooms to the matches in turn, the heaviest first. */
function nextMatch() {
  const matches = nodes.filter((node) => node.matches).sort((a, b) => b.weight - a.weight);
  if (matches.length) zoom(matches[(matches.indexOf(zoomed) + 1) % matches.length]);
  boxes.get(selected).scrollIntoView({ block: "nearest" });
}

function neighbour(key) {
  if (key === "ArrowUp") return selected.parent;
  if (key === "ArrowDown") {
    return selected.children.filter((node) => boxes.has(node)).sort((a, b) => b.weight - a.weight)[0];
  }
  const row = [...boxes.keys()].filter((node) => node.depth === selected.depth).sort((a, b) => a.start - b.start);
  return row[row.indexOf(selected) + (key === "ArrowLeft" ? -1 : 1)];
}

function onFlameKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Enter") zoom(selected);
  else if (event.key.startsWith("Arrow")) select(neighbour(event.key) ?? selected);
  else return;
  event.preventDefault();
  boxes.get(selected).scrollIntoView({ block: "nearest" });
}

function onPageKey(event) {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.select();
    search.focus();
  } else if (event.key === "Escape") {
    search.value = "";
    zoomed = selected = nodes[0];
    markMatches();
  }
}

function onPageClick({ target }) {
  if (!target.matches("button.find")) return;
  search.value = target.textContent;
  zoomed = nodes[0];
  markMatches();
  element("flame-graph").scrollIntoView();
}

function showEvent() {
  const chosen = element("event").value;
  for (const panel of document.querySelectorAll("[data-event]")) panel.hidden = panel.dataset.event !== chosen;
  graph = graphs[chosen];
  nodes = growTree();
  zoomed = selected = nodes[0];
  const pruned = `To keep the page small, the lightest stacks (${percent(graph.pruned)} in all) stop short.`;
  element("pruned").textContent = graph.pruned ? pruned : "";
  markMatches();
}

if (flame) {
  graphs = JSON.parse(element("flame-data").textContent);
  element("event").addEventListener("change", showEvent);
  element("reset").addEventListener("click", () => zoom(nodes[0]));
  search.addEventListener("input", markMatches);
  search.addEventListener("keydown", ({ key }) => key === "Enter" && nextMatch());
  flame.addEventListener("click", ({ target }) => target.node && zoom(target.node));
  flame.addEventListener("mousemove", ({ target }) => describe(target.node ?? selected));
  flame.addEventListener("mouseleave", () => describe(selected));
  flame.addEventListener("keydown", onFlameKey);
  document.addEventListener("keydown", onPageKey);
  document.addEventListener("click", onPageClick);
  window.addEventListener("resize", draw);
  showEvent();
}
