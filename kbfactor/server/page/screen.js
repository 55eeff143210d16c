// A screen owns its elements and its requests. Leaving cancels the requests, and coming back asks them again.
import { call } from "./api.js";
import { el, failure, put } from "./parts.js";

export class Screen {
  element = el("div");
  title = "";
  #watchers = [];
  #visit = new AbortController();
  #isShown = Promise.withResolvers();
  #fillings = new WeakMap(); // by box, what cancels its latest request
  #position = { scroll: 0, focused: null };

  enter(main, takesFocus) {
    this.#visit = new AbortController();
    this.#isShown.resolve();
    main.replaceChildren(this.element);
    this.setTitle(this.title);
    this.notify("entered");
    const { scroll, focused } = this.#position;
    if (takesFocus) (this.element.contains(focused) ? focused : main).focus({ preventScroll: true });
    scrollTo(0, scroll);
  }

  leave() {
    this.#position = { scroll: scrollY, focused: document.activeElement };
    this.#isShown = Promise.withResolvers();
    this.#visit.abort();
  }

  setTitle(title) {
    this.title = title;
    if (this.element.isConnected) document.title = title ? `${title} · kbfactor` : "kbfactor";
  }

  // The `watcher` is told when the screen is "entered", the user has "acted", a verdict is "stored", or all are "counted".
  watch(watcher) {
    this.#watchers.push(watcher);
  }

  notify(event) {
    for (const watcher of this.#watchers) watcher(event);
  }

  // As `call`, but only while the screen is shown.
  async call(route, values, signal) {
    for (;;) {
      await this.#isShown.promise;
      try {
        return await call(route, values, { signal: AbortSignal.any([this.#visit.signal, signal].filter(Boolean)) });
      } catch (error) {
        if (error.name !== "AbortError" || signal?.aborted) throw error;
      }
    }
  }

  // Puts `show(result, reply)` in the box once the call is answered, unless that is nothing. A later filling of the box cancels this one.
  async fill(box, route, values, show) {
    this.#fillings.get(box)?.abort();
    const filling = new AbortController();
    this.#fillings.set(box, filling);
    if (!box.hasChildNodes()) put(box, this.progress(route));
    try {
      const reply = await this.call(route, values, filling.signal);
      const content = !filling.signal.aborted && (await show(reply.result, reply));
      if (content) put(box, content);
    } catch (error) {
      if (!filling.signal.aborted) put(box, failure(error, () => (put(box), this.fill(box, route, values, show))));
    }
  }

  // A new box that fills itself.
  loaded(route, values, show) {
    const box = el("div");
    this.fill(box, route, values, show);
    return box;
  }

  // A line with the stage of the route's search, which it asks for until the line is replaced.
  progress(route) {
    const line = el("p", { class: "working" }, "Working.");
    const started = Date.now();
    const update = async () => {
      if (!this.element.contains(line)) return;
      const health = await this.call("health").catch(() => null);
      line.textContent = `${health?.result.working[route] ?? "Working."} ${Math.round((Date.now() - started) / 1000)} s so far.`;
      setTimeout(update, 1000);
    };
    setTimeout(update, 1000);
    return line;
  }
}
