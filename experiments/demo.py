"""`make demo`: spoil the bundled geo facts a little, train on them, and see what comes back."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
from planting import false_facts

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.cli.output import print_evaluation, print_reasons, print_table
from kbfactor.inference.reasons.wording import clause

OUT, REPORT = "runs/demo", "runs/demo.html"
RELATIONS = ("borders", "continent", "currency", "language", "time_zone")
ANSWERS_SHOWN, FACTS_SHOWN = 3, 8
HIDDEN_SHARE, PLANTED = 0.4, 12  # of the test split's pairs; false facts


def spoiled(data: kbfactor.Dataset) -> tuple[dict[str, pd.DataFrame], pd.DataFrame, pd.DataFrame]:
    """Return the splits, the facts taken out of them, and the false ones that are put in."""
    pairs = pd.factorize(np.sort(data.test[["head", "tail"]].to_numpy(), axis=1).sum(axis=1))[0]
    is_hidden = (np.random.default_rng(0).random(len(pairs)) < HIDDEN_SHARE)[pairs]
    false = false_facts(data, "typed", PLANTED, seed=0)
    splits = {
        "train": pd.concat([data.train, false]),
        "valid": data.valid,
        "test": data.test[~is_hidden],
    }
    return splits, data.test[is_hidden], false


def show_facts(rows: pd.DataFrame, figure: str, truth: pd.DataFrame, mark: str) -> None:
    event = "wrong" if figure == "doubt" else "true"
    wanted = set(truth.itertuples(index=False, name=None))
    for row in rows.to_dict("records"):
        fact = row["head"], row["relation"], row["tail"]
        line = f"  {row[figure]:4.0%} chance {event}  {clause(*fact)}"
        print(f"{line}  <- {mark}" if fact in wanted else line)
        print_reasons({"reason": "    " + row["reason"].partition("\n")[0]})


def show_question(run: kbfactor.Run, head: str, relation: str, truth: str) -> None:
    ranked = run.predict(
        head=head, relation=relation, top=len(run.data.entities), include_known=True
    )
    # Filtered, as in the metrics: other known answers do not compete.
    ranked = ranked[ranked["known"].isna() | (ranked["tail"] == truth)]
    print(f"\n({head}, {relation}, ?)")
    print_table(
        [
            (f"  {rank}.", answer, f"{probability:.0%}", "<- true" if answer == truth else "")
            for rank, (answer, probability) in enumerate(ranked[["tail", "share"]].to_numpy(), 1)
            if rank <= ANSWERS_SHOWN or answer == truth
        ],
        "rlrl",
    )
    (best,) = run.score(ranked[["head", "relation", "tail"]][:1], explain=True).to_dict("records")
    print(f"  Why {best['tail']}:")
    print_reasons({"reason": best["reason"].partition("\n")[0]})


def main() -> None:
    quiet_tensorflow()
    whole = kbfactor.load_dataset("geo")
    splits, hidden, false = spoiled(whole)
    data = replace(kbfactor.load_dataset(splits, nodes="geo"), name="geo")
    print(
        f"These are {len(whole.known()):,} facts about countries and cities, with their names and "
        f"coordinates, from GeoNames.\nTo have something to find, the demo hides {len(hidden)} of "
        f"them and plants {len(false)} false ones.",
        flush=True,
    )
    run = kbfactor.train(data, out=OUT, overwrite=True)
    print()
    print_evaluation(run.evaluate(), by_relation=True)
    baseline = kbfactor.train(data, preset="fast", model="mfreq-relation").evaluate()
    print(f"Ranking each relation's commonest answers first gets an MRR of {baseline.mrr:.4f}.")

    print("\nHeld-out questions, drawn at random:")
    questions = data.test[data.test["relation"].isin(RELATIONS)]
    # A run's answers use its held-out facts too, which would give these away.
    state = run._state
    blind = kbfactor.Run(state._replace(summary=replace(state.summary, walks_held_out=False)))
    logging.disable()  # each question's answer is in the test split, which a note would point out
    for question in questions.groupby("relation").sample(random_state=0).to_numpy():
        show_question(blind, *question)
    logging.disable(logging.NOTSET)
    question = "--head France --relation borders --explain"
    print(f"\nAsk your own:\n  .venv/bin/kbfactor predict {OUT} {question}")

    print("\nThe likeliest facts that the data lacks, as leads to check:", flush=True)
    share = len(hidden) / len(whole.known())
    leads = run.discover(top=FACTS_SHOWN, max_per_entity=1, missing_share=share, explain=True)
    show_facts(leads, "probability", hidden, "hidden")
    print("\nThe stated facts that are most likely to be wrong:")
    show_facts(run.audit(top=FACTS_SHOWN, explain=True), "doubt", false, "planted")
    run.report(REPORT, missing_share=share, overwrite=True)
    print(f"\nThe report is in {REPORT}")


if __name__ == "__main__":
    main()
