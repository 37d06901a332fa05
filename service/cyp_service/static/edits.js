// What the visitor has changed: the shopper, and each ad's price and bid. An edit is kept under its input's name.

export const USUAL_BID = 1;

export const shopperKey = (name) => `shopper.${name}`;
export const priceKey = (ad) => `price.${ad}`;
export const bidKey = (ad) => `bid.${ad}`;
export const isEdit = (key) => /^(shopper|price|bid)\./.test(key);

const PARSERS = {
  number: Number,
  boolean: (text) => text === "yes",
  categories: (text) => text.split(",").map((item) => item.trim()),
};

// The fields that every request of a study shares.
export function requestFor(pool, candidates, newAds, edits) {
  const features = {};
  for (const { name, kind } of pool.shopper) {
    const text = edits.get(shopperKey(name));
    if (text) features[name] = (PARSERS[kind] ?? String)(text);
  }
  const request = { features, ads: newAds };
  if (pool.price) {
    const priceOf = (ad) => ({ [pool.price.name]: Number(edits.get(priceKey(ad)) ?? pool.price.usual) });
    request.ads = Object.fromEntries(candidates.map((ad) => [ad, { ...newAds[ad], features: priceOf(ad) }]));
  }
  if (pool.has_click_rates) {
    request.objective = "revenue";
    request.bids = Object.fromEntries(candidates.map((ad) => [ad, Number(edits.get(bidKey(ad)) ?? USUAL_BID)]));
  }
  return request;
}
