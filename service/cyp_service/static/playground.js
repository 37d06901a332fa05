// The page's state is the query, the visitor's ad and their edits. It lives after the address's #, which no server is sent.

import { $, make, show } from "./results.js";
import { isEdit } from "./edits.js";
import { titleOf, whatWasLearned } from "./sentences.js";
import { caller, KeyError } from "./service.js";
import { poolFor, study } from "./study.js";
import { burst, oneClick, teach } from "./teaching.js";

const DEADLINE_MS = 10_000;
const LEARNING_DEADLINE_MS = 90_000; // A learner's first step compiles its kernels.
const SHOPPERS = { oneClick, burst };
const AD_FIELDS = [...$("#writer").querySelectorAll("input")];

let running = null;
let shown = null;
let edits = new Map();
let examples = null;

function writtenAd() {
  const filled = AD_FIELDS.filter((field) => field.value.trim());
  return filled.length ? Object.fromEntries(filled.map((field) => [field.name, field.value])) : null;
}

function address() {
  return `#${new URLSearchParams({ query: $("#query").value, ...writtenAd(), ...Object.fromEntries(edits) })}`;
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  $("#query").value = state.get("query") ?? "";
  for (const field of AD_FIELDS) field.value = state.get(field.name) ?? "";
  edits = new Map([...state].filter(([key]) => isEdit(key)));
  update();
}

function submit() {
  // Until the examples have come, as while a key is asked for, an empty query box is nobody's choice.
  const isChosen = examples || $("#query").value || writtenAd();
  if (isChosen && address() !== location.hash) history.pushState(null, "", address());
  return update();
}

function exampleButton(example) {
  const button = make("button", "", example);
  button.onclick = () => {
    $("#query").value = example;
    submit();
  };
  return button;
}

async function rank(call) {
  if (!examples) {
    examples = (await poolFor(call, "")).examples;
    $("#examples").replaceChildren(...examples.map(exampleButton));
  }
  if (!location.hash) {
    $("#query").value ||= examples[0] ?? "";
    history.replaceState(null, "", address());
  }
  return study(call, $("#query").value, writtenAd(), edits);
}

function showFailure(error) {
  const stale = shown ? ` The greyed results are old: they were for “${shown.query.slice(0, 60)}”.` : "";
  $("#error").textContent = error.message + stale;
  $("#landing").hidden = true;
  if (error instanceof KeyError) $("#key").hidden = false;
}

async function update() {
  running?.abort();
  const turn = new AbortController();
  running = turn;
  const timer = setTimeout(() => turn.abort(), DEADLINE_MS);
  const key = $("#key").value.trim();
  $("main").ariaBusy = "true";
  let failure = null;
  try {
    const found = await rank(caller(key, turn.signal));
    if (turn !== running) return;
    show(found);
    shown = found;
    if (key) sessionStorage.setItem("key", key);
  } catch (error) {
    failure = error;
  } finally {
    clearTimeout(timer);
  }
  if (turn !== running) return;
  if (failure) showFailure(failure);
  $("#error").hidden = !failure;
  $("main").classList.toggle("stale", Boolean(failure));
  $("main").ariaBusy = "false";
}

async function learn(slot, shoppers) {
  const title = titleOf(shown.best.ads[slot], shown);
  const call = caller($("#key").value.trim(), AbortSignal.timeout(LEARNING_DEADLINE_MS));
  $("#learned").hidden = false;
  $("#learned").textContent = "Sent as feedback. Waiting for the learner…";
  $("#lists").inert = true;
  try {
    const lesson = await teach(call, shown, slot, shoppers);
    await update();
    $("#learned").textContent = whatWasLearned(title, lesson);
  } catch (error) {
    $("#learned").textContent = `Nothing was learned. ${error.message} It takes a running cyp learn.`;
  }
  $("#lists").inert = false;
}

$("#lists").onclick = ({ target: { dataset } }) => {
  if (dataset.shoppers) learn(Number(dataset.slot), SHOPPERS[dataset.shoppers]);
};
$("aside").onchange = ({ target: { name, value } }) => {
  if (!isEdit(name)) return;
  if (value) edits.set(name, value);
  else edits.delete(name);
  submit();
};
$("#search").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
$("#writer").onsubmit = async (event) => {
  event.preventDefault();
  await submit();
  $("#landing").scrollIntoView({ block: "nearest" }); // On a phone the lists are above it, and have grown.
};
$("#remove").onclick = () => {
  $("#writer").reset();
  submit();
};
window.onpopstate = restore;
$("#key").value = sessionStorage.getItem("key") ?? "";
restore();
