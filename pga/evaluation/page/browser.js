"use strict";

const getElement = (id) => document.getElementById(id);
const entries = JSON.parse(getElement("documents").textContent);

// Users' text enters the page only through textContent.
function createTextElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function selectCandidate(candidate, selectedButton) {
  for (const button of getElement("candidates").children) {
    button.setAttribute("aria-pressed", button === selectedButton);
  }
  [...getElement("source").children].forEach((span, eduIndex) => {
    span.classList.toggle("planned", candidate.plan.includes(eduIndex));
    span.classList.toggle("derived", candidate.derivedPlan.includes(eduIndex));
  });
}

function createCandidateButton(candidate, index, candidates) {
  const rank = index - candidates.findIndex((other) => other.perspective === candidate.perspective);
  const details = [`${candidate.perspective ?? ""} rank ${rank + 1}`.trim()];
  if (candidate.score) details.push(`score ${candidate.score}`);
  if (candidate.rouge) details.push(`ROUGE-1 ${candidate.rouge[0]}`, `ROUGE-2 ${candidate.rouge[1]}`);
  const button = document.createElement("button");
  button.append(
    createTextElement("small", details.join(" \u00b7 ")),
    createTextElement("span", candidate.text),
  );
  button.addEventListener("click", () => {
    selectCandidate(candidate, button);
    getElement("source").querySelector(".planned, .derived")?.scrollIntoView({ block: "nearest" });
  });
  return button;
}

function showSelectedDocument() {
  const entry = entries[getElement("document").selectedIndex];
  const run = entry.runs[getElement("run").value];
  getElement("reference").textContent = entry.reference;
  getElement("source").replaceChildren(...run.edus.map((text) => createTextElement("span", text)));
  getElement("unread").textContent = run.unreadText && `${run.unreadText}\u2026`;
  getElement("candidates").replaceChildren(...run.candidates.map(createCandidateButton));
  selectCandidate(run.candidates[0], getElement("candidates").firstChild);
}

getElement("document").addEventListener("change", showSelectedDocument);
getElement("run").addEventListener("change", showSelectedDocument);
showSelectedDocument();
