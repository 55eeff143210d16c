"""Splink on the 50,000 historical persons. It runs in Splink's own environment.

The settings are those that Splink's documentation chose for this data, in the example
deduplicate_50k_synthetic. Arguments: the records, and a folder for its pairs and its clusters.
"""

import sys
from pathlib import Path

import splink
import splink.comparison_library as comparisons

_BLOCKS = """
    substr(first_name,1,3) substr(surname,1,4)
    surname dob
    first_name dob
    postcode_fake first_name
    postcode_fake surname
    dob birth_place
    substr(postcode_fake,1,3) dob
    substr(postcode_fake,1,3) first_name
    substr(postcode_fake,1,3) surname
    substr(first_name,1,2) substr(surname,1,2) substr(dob,1,4)
"""
_SURE = """
    first_name surname dob
    substr(first_name,1,2) surname substr(postcode_fake,1,2)
    dob postcode_fake
"""
_FOR_TRAINING = "first_name surname\ndob"


def rules(text: str) -> list[object]:
    return [splink.block_on(*line.split()) for line in text.strip().splitlines()]


def main(records: str, folder: Path) -> None:
    database = splink.DuckDBAPI()
    table = database.duckdb_con.sql(
        "select *, first_name || ' ' || surname as both_names from read_csv(?, all_varchar = true)",
        params=[records],
    )
    settings = splink.SettingsCreator(
        link_type="dedupe_only",
        unique_id_column_name="id",
        blocking_rules_to_generate_predictions=rules(_BLOCKS),
        comparisons=[
            comparisons.ForenameSurnameComparison(
                "first_name", "surname", forename_surname_concat_col_name="both_names"
            ),
            comparisons.DateOfBirthComparison("dob", input_is_string=True),
            comparisons.PostcodeComparison("postcode_fake"),
            *(
                comparisons.ExactMatch(column).configure(term_frequency_adjustments=True)
                for column in ("birth_place", "occupation")
            ),
        ],
    )
    linker = splink.Linker(database.register(table), settings, log_level="ERROR")
    training = linker.training
    training.estimate_probability_two_random_records_match(rules(_SURE), recall=0.6)
    training.estimate_u_using_random_sampling(max_pairs=5e6, seed=0)
    for rule in rules(_FOR_TRAINING):
        training.estimate_parameters_using_expectation_maximisation(
            rule, estimate_without_term_frequencies=True
        )
    pairs = linker.inference.predict(threshold_match_probability=0.5)
    pairs.as_duckdbpyrelation().select("id_l, id_r").write_csv(str(folder / "pairs.csv"))
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, 0.95)
    clusters.as_duckdbpyrelation().select("id, cluster_id").write_csv(str(folder / "clusters.csv"))
    (folder / "version.txt").write_text(splink.__version__)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
