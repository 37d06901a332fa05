// Says in words what a study found. Each comparison is of two lists that the service scored.

import { NEW_AD, worthOf } from "./study.js";

// What each family of features is about; the first match counts. Null is for those that all ads share.
const REASONS = [
  [/neighbour|rival|adjacent/, null],
  [/^live:? .*\bad\b/, "its latest clicks"],
  [/^query x ad$/, "its past clicks on this query"],
  [/^ad$/, "its own past clicks"],
  [/^query (words|length|kind|topics)$|position|depth|^match type$/, null],
  [/match|overlap|query.* x .*(topic|category)/, "its fit to the query"],
  [/account|domain|campaign|ad group/, "its advertiser's past clicks"],
  [/word(s| pairs)$|n-grams|text size|punctuation|(title|body) length/, "its wording"],
];
const LEAST_REASON = 0.05; // In log odds: about 5% of an ad's clicks.

export const percent = (rate) => `${(100 * rate).toFixed(1)}%`;
export const perHundred = (clicks) => (100 * clicks).toFixed(1);
export const money = (amount) => amount.toFixed(2);
const count = (ads) => (ads === 1 ? "1 ad" : `${ads} ads`);
const joined = (...sentences) => sentences.filter(Boolean).join(" ");

// A model holds its ads' text in lower case. The visitor's own stays as it was typed.
export function titleOf(id, { ads }) {
  const title = ads.get(id).title;
  if (!title) return id;
  return id === NEW_AD ? title : title.replace(/(?<=^|\s)\p{Ll}/gu, (letter) => letter.toUpperCase());
}

export function listName({ kind, ads }) {
  const names = { best: "Best list", top: "Top ads by own click rate", yours: "Best with your ad" };
  return names[kind] ?? `Best with ${count(ads.length)}`;
}

function effect(list, { best, goal }) {
  const change = worthOf(list) / worthOf(best) - 1;
  if (!(Math.abs(change) >= 0.0005)) return "would make almost no difference";
  return change < 0 ? `would lose ${percent(-change)} of the ${goal}` : `would add ${percent(change)} more ${goal}`;
}

function whyNoLonger(longer, found) {
  const { best, goal } = found;
  const sentence = `The best list with one more ad ${effect(longer, found)}`;
  if (goal !== "clicks") return `${sentence}.`;
  const added = longer.ads.filter((ad) => !best.ads.includes(ad));
  if (added.length > 1 || !longer.click_rates || longer.click_yield >= best.click_yield) return `${sentence}.`;
  const gained = longer.click_rates[longer.ads.indexOf(added[0])];
  const lost = best.click_yield - longer.click_yield + gained;
  return `${sentence}: that ad would get ${perHundred(gained)} clicks, and take ${perHundred(lost)} from the others.`;
}

export function whyItWins(found) {
  const { query, pool, ads, goal, answer, best, byDepth, lists } = found;
  const hasStored = Object.keys(pool.ads).length > 0;
  const noMatch = `No ad matches ${query.trim() ? `“${query}”` : "an empty query"}.`;
  if (!ads.size) return `${noMatch} Try an example, or write an ad.`;
  const depth = best.ads.length;
  const shorter = byDepth[depth - 2];
  const longer = byDepth[depth];
  const top = lists.find((list) => list.kind === "top");
  return joined(
    !hasStored && `${noMatch} Yours is the only candidate.`,
    `The best list has ${count(depth)}, and should get ${perHundred(best.click_yield)} clicks in 100 searches.`,
    goal === "revenue" && "Bids differ, so lists are judged by revenue: each ad's clicks times its bid.",
    answer.best.prices && `At second prices, those searches would be charged ${money(100 * answer.best.charged)}.`,
    longer && whyNoLonger(longer, found),
    depth === pool.max_depth && "The model allows no longer list.",
    shorter && `The best with one ad fewer ${effect(shorter, found)}.`,
    top && `Filling every slot with the ads of the highest own click rate ${effect(top, found)}.`,
    lists.some((list) => worthOf(list) > worthOf(best)) && "There are too many lists to try them all, and one was missed.",
  );
}

function reasonFor(family) {
  const column = /slot\[(.+?)\]/.exec(family)?.[1].replaceAll("_", " ");
  if (column) return family.includes("request[") ? `how its ${column} suits this shopper` : `its ${column}`;
  return REASONS.find(([pattern]) => pattern.test(family))?.[1];
}

// From the largest parts of the slot's score.
export function whatMovesIt(slot) {
  const totals = new Map();
  for (const feature of slot.features) {
    const reason = reasonFor(feature.name);
    if (reason) totals.set(reason, (totals.get(reason) ?? 0) + feature.score);
  }
  const ranked = [...totals].sort((one, other) => other[1] - one[1]);
  const helps = ranked.filter(([, score]) => score >= LEAST_REASON).map(([reason]) => reason);
  const hurts = ranked.findLast(([, score]) => score <= -LEAST_REASON);
  return joined(
    helps.length && `It is helped by ${helps.slice(0, 2).join(" and ")}.`,
    hurts && `It is held back by ${hurts[0]}.`,
  );
}

export function whyThisSlot(slot, found) {
  const { swapped, replaced } = found.changes[slot];
  const standIn = replaced && titleOf(replaced.ads[slot], found);
  return joined(
    swapped && `Swapping it with the ad below ${effect(swapped, found)}.`,
    replaced && `The best other ad for this slot, “${standIn}”, ${effect(replaced, found)}.`,
  );
}

export function whereYoursLands(found) {
  const { ads, best, lists, order, scores } = found;
  if (ads.size === 1) return "Your ad is the only candidate, so it has nothing to beat.";
  const list = best.ads.includes(NEW_AD) ? best : lists.find((other) => other.ads.includes(NEW_AD));
  const slot = `slot ${list.ads.indexOf(NEW_AD) + 1} of ${list.ads.length}`;
  const rank = scores && `By own click rate it is number ${order.indexOf(NEW_AD) + 1} of ${order.length}.`;
  if (list === best) return joined(`Your ad is in the best list, in ${slot}.`, rank);
  return joined(`Your ad is left out. Showing it, at best in ${slot}, ${effect(list, found)}.`, rank);
}

export function aboutTheAnswer({ answer }) {
  if (!answer) return "";
  return joined(
    `These are predictions of model ${answer.model_version}.`,
    answer.exact ? "No list of these candidates is better." : "The search was bounded, so it may miss a better list.",
    answer.unseen_query && "The query is new, so it is scored from its words.",
  );
}

export function aboutThePool({ pool, scores }) {
  return joined(
    pool.has_text ? "Stored ads that share a word with the query." : "The model has no ad text to search, so these are its first ads.",
    scores && "An ad's own click rate allows for position, so it differs from its rate in a slot.",
    scores && "The bids are made up, so change them.",
  );
}

export function whatWasLearned(title, { shoppers, clicks, before, after }) {
  const seen = shoppers === 1 ? "Your click" : `${clicks} clicks from ${shoppers} shoppers`;
  const exact = (rate) => `${(100 * rate).toFixed(2)}%`;
  return `${seen} moved the click rate of “${title}”, in the slot that it had, from ${exact(before)} to ${exact(after)}.`;
}
