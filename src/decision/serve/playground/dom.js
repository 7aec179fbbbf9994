// Users' text only ever reaches the page as textContent or a field's value.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const clone = (id) => $(id).content.firstElementChild.cloneNode(true);
export const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
export const button = (text, onclick) => Object.assign(element("button", "", text), { type: "button", onclick });
