// Draws what a study found.

import * as say from "./sentences.js";
import { NEW_AD } from "./study.js";

const PART_NAMES = { LB: "Position, query and ad (LB)", FM: "Features (FM)", IM: "Query with ad (IM)" };

export const $ = (selector) => document.querySelector(selector);
const signed = (score) => `${score < 0 ? "−" : "+"}${Math.abs(score).toFixed(2)}`;

// Children that are strings become text nodes, so nothing from a user or an ad is ever read as markup.
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function bar(share) {
  const filled = make("span", "bar");
  filled.style.width = say.percent(share);
  return make("span", "track", filled);
}

function scoreParts(slot) {
  const row = (className, score, ...label) =>
    make("div", className, make("b", "", signed(score)), make("span", "", ...label));
  const parts = Object.entries(slot.parts).map(([name, score]) => row(`part ${name}`, score, PART_NAMES[name]));
  const features = slot.features.map((feature) =>
    row(`feature ${feature.part}`, feature.score, feature.name, make("small", "", feature.about)),
  );
  const topics = slot.topics.map((topic) => topic.words.slice(0, 3).join(" ")).join(" / ");
  return make(
    "details",
    "parts",
    make("summary", "", "The parts of its score"),
    make("h3", "", `The score is ${signed(slot.score)}, the sum of`),
    ...parts,
    make("h3", "", "The largest single terms in those"),
    ...features,
    topics && make("small", "", `Its topics: ${topics}`),
  );
}

function slotRow(list, place, found) {
  const slot = list.slots[place];
  const ad = found.ads.get(slot.ad);
  const isCold = found.answer.cold_ads.includes(slot.ad);
  const rate = slot.click_rate !== null && make("small", "", make("b", "rate", say.percent(slot.click_rate)), "click it here");
  return make(
    "div",
    slot.ad === NEW_AD ? "slot yours" : "slot",
    make("div", "", make("small", "", `Slot ${place + 1}`), rate),
    make(
      "div",
      "",
      make("div", "title", say.titleOf(slot.ad, found)),
      make("small", "", ad.body),
      make("small", "", [ad.domain, slot.ad, isCold && "no clicks yet"].filter(Boolean).join(" · ")),
    ),
    make(
      "div",
      "why",
      make("p", "", say.whatMovesIt(slot), " ", list === found.best && say.whyThisSlot(place, found)),
      scoreParts(slot),
    ),
  );
}

function listCard(list, found) {
  const titles = list.ads.map((id) => say.titleOf(id, found)).join(" › ");
  const summary = make(
    "summary",
    "",
    make("div", "", make("strong", "", say.perHundred(list.click_yield)), make("small", "", "clicks in 100")),
    bar(list.click_yield / found.lists[0].click_yield),
    make("div", "", make("b", "", say.listName(list)), make("small", "titles", titles)),
  );
  const card = make("details", "card list", summary, ...list.slots.map((_, place) => slotRow(list, place, found)));
  card.open = list.kind === "best" || list.kind === "yours";
  return card;
}

function candidateRow(id, found) {
  const rate = found.scores && make("span", "own", say.percent(found.scores[id]));
  return make("li", id === NEW_AD ? "yours" : "", make("span", "title", say.titleOf(id, found)), rate);
}

export function show(found) {
  const heading = found.scores ? [make("li", "note", make("span", "", "Ad"), make("span", "own", "Own click rate"))] : [];
  $("#verdict").textContent = say.whyItWins(found);
  $("#status").textContent = say.aboutTheAnswer(found);
  $("#lists").replaceChildren(...found.lists.map((list) => listCard(list, found)));
  $("#candidates").hidden = !found.ads.size;
  $("#about-pool").textContent = say.aboutThePool(found);
  $("#pool").replaceChildren(...heading, ...found.order.map((id) => candidateRow(id, found)));
  $("#landing").hidden = !found.ads.has(NEW_AD);
  if (found.ads.has(NEW_AD)) $("#landing").textContent = say.whereYoursLands(found);
}
