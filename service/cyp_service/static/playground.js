const NEW_AD = "your new ad";
const FEATURES_SHOWN = 4;

const $ = (selector) => document.querySelector(selector);
const percent = (rate) => `${(100 * rate).toFixed(1)}%`;
const signed = (score) => `${score < 0 ? "−" : "+"}${Math.abs(score).toFixed(2)}`;
const count = (ads) => (ads === 1 ? "1 ad" : `${ads} ads`);

let written = null;
let latest = 0;

// Children that are strings become text nodes, so nothing from a user or an ad is ever read as markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child));
  return element;
}

async function call(path, body) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${$("#key").value}` };
  if (!$("#key").value) delete headers.authorization;
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (response.status === 401) {
    $("#key").hidden = false;
    throw new Error("This service needs its API key.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

const poolFor = (query) => call(`playground/pool?${new URLSearchParams({ query })}`);

async function study(query, newAd) {
  const pool = await poolFor(query);
  const sent = newAd ? { [NEW_AD]: newAd } : {};
  const ads = new Map(Object.entries({ ...pool.ads, ...sent }));
  const search = { query, ads: sent };
  const compose = (options) => call("v1/compose", { ...search, candidates: [...ads.keys()], ...options });

  const first = await compose({});
  const scores = first.best.click_rates ? (await compose({ click_scores: true })).click_scores : null;
  const order = [...ads.keys()].sort((a, b) => (scores ? scores[b] - scores[a] : 0));
  const depths = Array.from({ length: Math.min(pool.max_depth, ads.size) }, (_, n) => n + 1);
  const composed = async (options) => (await compose(options)).best;

  const labelled = [["Best list", first.best.ads]];
  for (const best of await Promise.all(depths.map((n) => composed({ min_depth: n, max_depth: n })))) {
    labelled.push([`Best with ${count(best.ads.length)}`, best.ads]);
  }
  if (scores) labelled.push(["Top ads by click rate", order.slice(0, depths.length)]);
  if (newAd && !first.best.ads.includes(NEW_AD)) {
    const pinned = await Promise.all(depths.map((n) => composed({ pinned: { [NEW_AD]: n } })));
    labelled.push(["Best with your ad", pinned.sort((a, b) => b.click_yield - a.click_yield)[0].ads]);
  }

  const firstOf = (list) => labelled.findIndex(([, other]) => JSON.stringify(other) === JSON.stringify(list));
  const distinct = labelled.filter(([, list], n) => firstOf(list) === n);
  const lists = await Promise.all(
    distinct.map(async ([label, list]) => {
      const answer = await call("v1/rank", { ...search, lists: [list], explain: true });
      return { label, ...answer.best, slots: answer.explanation.slots };
    }),
  );
  lists.sort((a, b) => b.click_yield - a.click_yield);
  return { first, ads, order, scores, lists, cold: new Set(first.cold_ads) };
}

function bar(from, to) {
  const filled = make("span", "bar");
  filled.style.marginLeft = percent(Math.min(from, to));
  filled.style.width = percent(Math.abs(to - from));
  return make("span", "track", filled);
}

const scoreBar = (score) => bar(0.5, 0.5 + Math.tanh(score / 2) / 2);

function slotRow(slot, position, view) {
  const ad = view.ads.get(slot.ad);
  const cold = view.cold.has(slot.ad);
  const topics = cold && slot.topics.map((topic) => topic.words.slice(0, 3).join(" ")).join(" / ");
  const parts = Object.entries(slot.parts).map(([name, score]) =>
    make("div", `part ${name}`, make("b", name, name), scoreBar(score), make("span", "", signed(score))),
  );
  const features = slot.features.slice(0, FEATURES_SHOWN).map((feature) => {
    const row = make("div", "feature", make("b", feature.part, signed(feature.score)), feature.name);
    row.title = feature.about;
    return row;
  });
  const rate = slot.click_rate === null ? "" : percent(slot.click_rate);
  return make(
    "div",
    slot.ad === NEW_AD ? "slot yours" : "slot",
    make("div", "", make("span", "rate", rate), make("small", "", `slot ${position + 1}`)),
    make(
      "div",
      "",
      make("div", "title", ad.title || slot.ad),
      make("small", "", ad.body),
      make("small", "", [ad.domain, slot.ad, cold && "no clicks yet"].filter(Boolean).join(" · ")),
      topics && make("small", "", `Topics: ${topics}`),
    ),
    make("div", "", ...parts, make("div", "part", "=", make("span"), make("span", "", signed(slot.score)))),
    make("div", "", ...features),
  );
}

function listCard(list, place, view) {
  const titles = list.ads.map((id) => view.ads.get(id).title || id).join("  ›  ");
  const summary = make(
    "summary",
    "",
    make("strong", "", list.click_yield.toFixed(3)),
    bar(0, list.click_yield / view.lists[0].click_yield),
    make("div", "", make("b", "", list.label), make("small", "", titles)),
  );
  const card = make("details", "card", summary, ...list.slots.map((slot, n) => slotRow(slot, n, view)));
  card.open = place === 0 || list.label === "Best with your ad";
  return card;
}

function landing({ lists, order, scores }) {
  const list = lists.find(({ ads }) => ads.includes(NEW_AD));
  const slot = `slot ${list.ads.indexOf(NEW_AD) + 1} of ${list.ads.length}`;
  const rank = scores ? ` By click rate it is number ${order.indexOf(NEW_AD) + 1} of ${order.length}.` : "";
  if (list === lists[0]) return `Your ad is in the best list, in ${slot}.${rank}`;
  const loss = percent(1 - list.click_yield / lists[0].click_yield);
  return `Your ad is left out. Showing it, at best in ${slot}, would cost ${loss} of the clicks.${rank}`;
}

function show(view) {
  const { first, ads, order, scores, lists } = view;
  const search = first.exact ? "The search was exact." : "The search was bounded.";
  const query = first.unseen_query ? " The query is new, so it is scored from its words." : "";
  $("#status").textContent = `Expected clicks per impression, by model ${first.model_version}. ${search}${query}`;
  $("#lists").replaceChildren(...lists.map((list, place) => listCard(list, place, view)));
  $("#pool").replaceChildren(
    ...order.map((id) =>
      make(
        "li",
        id === NEW_AD ? "yours" : "",
        make("span", "title", ads.get(id).title || id),
        make("span", "", scores && percent(scores[id])),
      ),
    ),
  );
  $("#landing").hidden = !ads.has(NEW_AD);
  if (ads.has(NEW_AD)) $("#landing").textContent = landing(view);
}

async function offerExamples() {
  const { examples } = await poolFor("");
  const buttons = examples.map((example) => {
    const button = make("button", "", example);
    button.onclick = () => {
      $("#query").value = example;
      update();
    };
    return button;
  });
  $("#examples").replaceChildren(...buttons);
  $("#query").value ||= examples[0] ?? "";
}

async function update() {
  const turn = ++latest;
  $("main").ariaBusy = "true";
  let failure = "";
  try {
    if (!$("#examples").children.length) await offerExamples();
    const view = await study($("#query").value, written);
    if (turn === latest) show(view);
  } catch (error) {
    failure = error.message;
  }
  if (turn !== latest) return;
  $("#error").textContent = failure;
  $("#error").hidden = !failure;
  $("main").ariaBusy = "false";
}

$("#search").onsubmit = (event) => {
  event.preventDefault();
  update();
};
$("#writer").onsubmit = (event) => {
  event.preventDefault();
  written = Object.fromEntries(new FormData(event.target));
  update();
};
$("#writer").onreset = () => {
  written = null;
  update();
};
update();
