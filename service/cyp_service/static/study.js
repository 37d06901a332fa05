// Asks the service for the best list, and for the lists that it is compared with.

import { requestFor, USUAL_BID } from "./edits.js";

export const NEW_AD = "your new ad";

export const poolFor = (call, query) => call(`playground/pool?${new URLSearchParams({ query })}`);

const sameAds = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const worthOf = (list) => list.score ?? list.click_yield;
const byWorth = (one, other) => worthOf(other) - worthOf(one);

export async function study(call, query, newAd, edits) {
  const pool = await poolFor(call, query);
  const sent = newAd ? { [NEW_AD]: newAd } : {};
  const ads = new Map(Object.entries({ ...pool.ads, ...sent }));
  const candidates = [...ads.keys()];
  const found = { query, pool, ads, edits, goal: "clicks", lists: [], order: [] };
  if (!ads.size) return found;

  const request = { query, ...requestFor(pool, candidates, sent, edits) };
  const goal = Object.values(request.bids ?? {}).every((bid) => bid === USUAL_BID) ? "clicks" : "revenue";
  const rank = (lists, options) => call("v1/rank", { ...request, lists, ...options });
  const compose = (options) => call("v1/compose", { ...request, candidates, ...options });
  const bestOf = async (options) => (await compose(options)).best;

  const answer = await compose(request.bids ? { auction: {} } : {});
  const best = answer.best;
  const scores = best.click_rates ? (await compose({ click_scores: true })).click_scores : null;
  const order = scores ? candidates.toSorted((one, other) => scores[other] - scores[one]) : candidates;
  const depths = Array.from({ length: Math.min(pool.max_depth, ads.size) }, (_, n) => n + 1);
  const byDepth = await Promise.all(depths.map((n) => bestOf({ min_depth: n, max_depth: n })));

  const rivals = [{ kind: "best", ads: best.ads }, ...byDepth.map((list) => ({ kind: "depth", ads: list.ads }))];
  if (scores) rivals.push({ kind: "top", ads: order.slice(0, depths.length) });
  if (newAd && !best.ads.includes(NEW_AD)) {
    const pinned = await Promise.all(depths.map((n) => bestOf({ pinned: { [NEW_AD]: n } })));
    rivals.push({ kind: "yours", ads: pinned.sort(byWorth)[0].ads });
  }
  const distinct = rivals.filter((list) => list === rivals.find((other) => sameAds(list.ads, other.ads)));
  const lists = await Promise.all(
    distinct.map(async (list) => {
      const explained = await rank([list.ads], { explain: true });
      return { ...list, ...explained.best, slots: explained.explanation.slots };
    }),
  );
  const changes = await Promise.all(best.ads.map((_, slot) => changesAt(rank, best.ads, slot, candidates)));
  // The answer comes first, even where a search that is not exact has missed a better list.
  const ranked = [lists[0], ...lists.slice(1).toSorted(byWorth)];
  return { ...found, request, goal, answer, best: lists[0], lists: ranked, byDepth, changes, order, scores };
}

// The list's worth with this slot's ad moved down by one, and with the best of the unshown ads in its place.
async function changesAt(rank, shown, slot, candidates) {
  const changes = {};
  if (slot + 1 < shown.length) {
    const swapped = shown.with(slot, shown[slot + 1]).with(slot + 1, shown[slot]);
    changes.swapped = (await rank([swapped])).best;
  }
  const unshown = candidates.filter((ad) => !shown.includes(ad));
  if (unshown.length) changes.replaced = (await rank(unshown.map((ad) => shown.with(slot, ad)))).best;
  return changes;
}
