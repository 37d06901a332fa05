// Sends made-up shoppers as feedback, and waits until the service has learned from them.

export const BURST = 300;
const LIKING = 3; // The burst's odds of clicking the chosen ad, over the predicted ones.
const POLL_MS = 250;

const pause = () => new Promise((resolve) => setTimeout(resolve, POLL_MS));

function likedRate(rate) {
  const odds = (LIKING * rate) / (1 - rate);
  return odds / (1 + odds);
}

// Each of these returns a list of clicks by slot, one for each shopper.
export const oneClick = (rates, slot) => [rates.map((_, place) => Number(place === slot))];

export function burst(rates, slot) {
  const liked = rates.with(slot, likedRate(rates[slot]));
  return Array.from({ length: BURST }, () => liked.map((rate) => Number(Math.random() < rate)));
}

// Returns the slot's click rate before and after, in the list that was shown.
export async function teach(call, found, slot, shoppers) {
  const ask = () => call("v1/rank", { ...found.request, lists: [found.best.ads], log: true });
  const before = await ask();
  const clicks = shoppers(before.best.click_rates, slot);
  const impressions = clicks.map((own, n) => ({ ...before.log, request_id: `${before.log.request_id}-${n}`, clicks: own }));
  await call("v1/feedback", { impressions });
  let after = before;
  while (after.delta === before.delta) {
    await pause();
    after = await ask();
  }
  return {
    shoppers: clicks.length,
    clicks: clicks.filter((own) => own[slot]).length,
    before: before.best.click_rates[slot],
    after: after.best.click_rates[slot],
  };
}
