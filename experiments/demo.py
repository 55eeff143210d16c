"""`make demo`: train on the bundled geo facts, answer held-out questions, and find new facts."""

import kbfactor
from kbfactor.cli import quiet_tensorflow
from kbfactor.cli.output import print_evaluation, print_reasons, print_table

OUT, REPORT = "runs/demo", "runs/demo.html"
RELATIONS = ("borders", "continent", "currency", "language", "time_zone")
ANSWERS_SHOWN = FACTS_SHOWN = 5


def show_question(run: kbfactor.Run, head: str, relation: str, truth: str) -> None:
    ranked = run.predict(
        head=head, relation=relation, top=len(run.data.entities), include_known=True
    )
    # Filtered, as in the metrics: other known answers are no rivals.
    ranked = ranked[ranked["known"].isna() | (ranked["tail"] == truth)]
    print(f"\n({head}, {relation}, ?)")
    print_table(
        [
            (f"  {place}.", answer, f"{chance:.0%}", "<- true" if answer == truth else "")
            for place, (answer, chance) in enumerate(ranked[["tail", "probability"]].to_numpy(), 1)
            if place <= ANSWERS_SHOWN or answer == truth
        ],
        "rlrl",
    )
    (best,) = run.score(ranked[["head", "relation", "tail"]][:1], explain=True).to_dict("records")
    print(f"  Why {best['tail']}:")
    print_reasons(best | {"evidence": best["evidence"][:1]})


def main() -> None:
    quiet_tensorflow()
    data = kbfactor.load_dataset("geo")
    print(
        f"Training on {len(data.train):,} facts about countries and cities, from GeoNames.",
        flush=True,
    )
    run = kbfactor.train(data, out=OUT, overwrite=True)
    print()
    print_evaluation(run.evaluate(), by_relation=True)
    baseline = kbfactor.train(data, model="mfreq-relation").evaluate()
    print(f"Ranking each relation's commonest answers first gets an MRR of {baseline.mrr:.4f}.")

    print("\nHeld-out questions, drawn at random:")
    questions = data.test[data.test["relation"].isin(RELATIONS)]
    for question in questions.groupby("relation").sample(random_state=0).to_numpy():
        show_question(run, *question)
    question = "--head France --relation borders --explain"
    print(f"\nAsk your own:\n  .venv/bin/kbfactor predict {OUT} {question}")

    print("\nThe likeliest facts that the data lacks, as leads to check:")
    for fact in run.discover(top=FACTS_SHOWN, max_per_entity=1, explain=True).to_dict("records"):
        print("  {probability:.0%}  ({head}, {relation}, {tail})".format(**fact))
        print_reasons(fact | {"evidence": fact["evidence"][:1]})
    run.report(REPORT, overwrite=True)
    print(f"\nThe report is in {REPORT}")


if __name__ == "__main__":
    main()
