// Draws what a study found.

import { bidKey, priceKey, shopperKey, USUAL_BID } from "./edits.js";
import * as say from "./sentences.js";
import { NEW_AD, worthOf } from "./study.js";
import { BURST } from "./teaching.js";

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

function teachingButton(label, shoppers, slot) {
  const button = make("button", "", label);
  Object.assign(button.dataset, { shoppers, slot });
  return button;
}

function teachingButtons(slot) {
  const crowd = teachingButton(`Send ${BURST} shoppers who like it`, "burst", slot);
  return make("div", "teach", teachingButton("Click this ad", "oneClick", slot), crowd);
}

function slotRow(list, place, found) {
  const slot = list.slots[place];
  const ad = found.ads.get(slot.ad);
  const isCold = found.answer.cold_ads.includes(slot.ad);
  const rate = slot.click_rate !== null && make("small", "", make("b", "rate", say.percent(slot.click_rate)), "click it here");
  const isBest = list === found.best;
  const prices = isBest && found.answer.best.prices;
  const price = prices && make("small", "", make("b", "pays", say.money(prices[place])), "paid a click");
  return make(
    "div",
    slot.ad === NEW_AD ? "slot yours" : "slot",
    make("div", "", make("small", "", `Slot ${place + 1}`), rate, price),
    make(
      "div",
      "",
      make("div", "title", say.titleOf(slot.ad, found)),
      make("small", "", ad.body),
      make("small", "", [ad.domain, slot.ad, isCold && "no clicks yet"].filter(Boolean).join(" · ")),
      isBest && found.pool.takes_feedback && teachingButtons(place),
    ),
    make(
      "div",
      "why",
      make("p", "", say.whatMovesIt(slot), " ", isBest && say.whyThisSlot(place, found)),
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
    bar(worthOf(list) / Math.max(...found.lists.map(worthOf))),
    make("div", "", make("b", "", say.listName(list)), make("small", "titles", titles)),
  );
  const card = make("details", "card list", summary, ...list.slots.map((_, place) => slotRow(list, place, found)));
  card.open = list.kind === "best" || list.kind === "yours";
  return card;
}

function field(tag, name, label, value, ...children) {
  return Object.assign(make(tag, "", ...children), { name, ariaLabel: label, value });
}

function numberField(name, label, value) {
  return Object.assign(field("input", name, label, ""), { type: "number", step: "any", value });
}

function shopperRow({ name, kind, values }, { edits }) {
  const key = shopperKey(name);
  const value = edits.get(key) ?? "";
  const choices = kind === "boolean" ? ["yes", "no"] : values;
  const options = [new Option("unknown", ""), ...choices.map((choice) => new Option(choice))];
  let input = choices.length ? field("select", key, name, value, ...options) : field("input", key, name, value);
  if (kind === "number") input = numberField(key, name, value);
  return make("label", "", name.replaceAll("_", " "), input);
}

function candidateRow(id, found) {
  const { pool, edits, scores } = found;
  const amount = (key, label, usual) => numberField(key, `${label} of ${id}`, edits.get(key) ?? usual);
  return make(
    "li",
    id === NEW_AD ? "yours" : "",
    make("span", "title", say.titleOf(id, found)),
    pool.price && amount(priceKey(id), pool.price.name, pool.price.usual),
    scores && amount(bidKey(id), "bid", USUAL_BID),
    scores && make("span", "own", say.percent(scores[id])),
  );
}

function poolHeading({ pool, scores }) {
  const names = ["Ad", pool.price?.name, scores && "Bid", scores && "Own click rate"].filter(Boolean);
  return make("li", "note", ...names.map((name) => make("span", "", name)));
}

export function show(found) {
  const focused = document.activeElement.name;
  $("#goal").textContent = found.goal;
  $("#about-shopper").hidden = !found.pool.shopper.length;
  $("#shopper").replaceChildren(...found.pool.shopper.map((column) => shopperRow(column, found)));
  $("#verdict").textContent = say.whyItWins(found);
  $("#status").textContent = say.aboutTheAnswer(found);
  $("#lists").replaceChildren(...found.lists.map((list) => listCard(list, found)));
  $("#candidates").hidden = !found.ads.size;
  $("#about-pool").textContent = say.aboutThePool(found);
  $("#pool").replaceChildren(poolHeading(found), ...found.order.map((id) => candidateRow(id, found)));
  $("#landing").hidden = !found.ads.has(NEW_AD);
  if (found.ads.has(NEW_AD)) $("#landing").textContent = say.whereYoursLands(found);
  if (focused) document.getElementsByName(focused)[0]?.focus({ preventScroll: true }); // It may be drawn anew.
}
