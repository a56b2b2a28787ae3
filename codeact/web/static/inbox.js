// The list of waiting requests. An answered card stays visible, and shows who answered it.
import * as api from "./api.js";
import { Card } from "./card.js";
import { $, fill } from "./dom.js";
import { t } from "./language.js";

export class InboxView {
  constructor() {
    this.cards = new Map();
    fill($("cards"));
    $("inbox-empty").hidden = $("actions").hidden = true;
    $("status").textContent = $("inbox-more").textContent = "";
  }

  close() {
    this.closed = true;
  }

  async update({ ids, count }) {
    for (const [id, card] of this.cards) if (card.waiting && !ids.includes(id)) await card.refresh();
    for (const id of ids.filter((id) => !this.cards.has(id))) {
      const data = await api.get(`requests/${id}`);
      if (this.closed) return;
      this.cards.set(id, new Card(data, { inInbox: true }));
      $("cards").append(this.cards.get(id).node);
    }
    if (this.closed) return;
    $("inbox-empty").hidden = this.cards.size > 0;
    $("inbox-more").textContent = count > ids.length ? t("and {count} more", { count: count - ids.length }) : "";
  }
}
