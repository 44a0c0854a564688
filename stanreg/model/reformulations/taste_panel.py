"""A utility that multiplies its tastes, in the wide form of `panel.py`.

Situations that agree in all their groups, traits and scale share one vector of coefficients in units of utility.
Stan works that out once for each record, with all its exponentials, and not once for each row.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.families.picks import Picks
from stanreg.model.reformulations.base import Reformulation, has_form, only_terms, row_weights
from stanreg.model.reformulations.panel import MOST_PADDING, WideTable
from stanreg.model.reformulations.row_groups import RowGroups
from stanreg.model.tastes.response import TasteResponse
from stanreg.terms.group import Group
from stanreg.terms.group_columns import Columns
from stanreg.terms.nonlinear import NonLinear
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor, columns_of
from stanreg.terms.scope import Build, Rows

#: With fewer picks than this for each vector of coefficients, working them out costs as much as the rows do.
_FEWEST_PICKS = 3


class TastePanel(Reformulation):
    id = "taste_panel"
    label = "each chooser's situations side by side, with a vectorised likelihood"
    unthreaded = True
    compiled_only = True
    response: TasteResponse

    @cached_property
    def _logs(self) -> list[Predictor]:
        """The predictors whose exponentials multiply a taste, or all of utility."""
        logs = [*(taste.log for taste in self.response.multiplied), self.response.log_scale]
        return list(filter(None, logs))

    @cached_property
    def _choosers(self) -> np.ndarray:
        """For each row, a number that it shares with the rows that have the same coefficients."""
        frame = self.model.rows.frame
        names = [name for log in self._logs for name in columns_of(log.formula)]
        names += [name for term in self.response.linear.terms_of(Group) for name in term.bar.group.columns()]
        return RowGroups.alike_in(
            [np.zeros(len(frame)), *(frame[name] for name in names if name in frame)]
        ).of

    @cached_property
    def _picks(self) -> Picks:
        frame = self.model.rows.frame
        return Picks(self.response.encoded(frame), self.response.known(frame)["unit"])

    def applies(self) -> bool:
        model = self.model
        has_structure = (
            isinstance(self.response, TasteResponse)
            and self.response.nlpars
            and has_form(model, Form.CHOICE)
            and only_terms(model, Population, Group, NonLinear)
            and not model.has_joint_prior
        )
        if not has_structure:
            return False
        for term in self.response.linear.terms_of(Group):
            if type(term.varying) is not Columns or len(term.grouping.members) > 1:
                return False
        # All alternatives of a pick must have the same coefficients.
        pick, passed = self._picks.passed_over()
        return len(pick) > 0 and np.array_equal(self._choosers[passed], self._choosers[self._picks.row[pick]])

    def pays(self) -> bool:
        pick, _ = self._picks.passed_over()
        count = len(self._picks.row)
        places = count * np.bincount(pick).max()
        return places <= MOST_PADDING * len(pick) and count >= _FEWEST_PICKS * (self._choosers.max() + 1)

    def _columns(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The distinct columns of utility, and for each source of coefficients, its own x those: which it has."""
        rows = self.model.rows
        response = self.response
        sources = {"linear": response.linear.population.matrix(rows)}
        for number, term in enumerate(response.linear.terms_of(Group), 1):
            sources[f"group{number}"] = rows.matrix(term.design)
        for number, taste in enumerate(response.multiplied, 1):
            sources[f"taste{number}"] = taste.column(rows)
        distinct: list[np.ndarray] = []
        places: dict[str, list[int]] = {}
        for source, matrix in sources.items():
            places[source] = []
            for column in matrix.T:
                same = (k for k, other in enumerate(distinct) if np.array_equal(column, other))
                places[source].append(next(same, len(distinct)))
                if places[source][-1] == len(distinct):
                    distinct.append(column)
        return np.column_stack(distinct), {source: np.eye(len(distinct))[at] for source, at in places.items()}

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response = self.response
        picks = self._picks
        pick, passed = picks.passed_over()
        columns, loadings = self._columns()
        differences = picks.sign[pick, None] * (columns[passed] - columns[picks.row[pick]])
        width = columns.shape[1]
        table = WideTable(pick, self._choosers[picks.row], width, 0)
        first_rows = np.unique(self._choosers, return_index=True)[1]
        on_records = replace(build, rows=Rows(self.model.rows.frame.iloc[first_rows[table.level_of_record]]))
        occasions, alternatives, records = table.shape
        data: dict[str, Any] = {
            "occasions": occasions,
            "alternatives": alternatives,
            "records": records,
            "W": width,
            "Z": table.spread(differences),
            "present": table.spread(np.ones(len(pick))),
            "totals": table.spread(row_weights(self.model)[picks.row[pick]])[:, 0],
        }

        population = response.linear.population
        if population.has_slopes(build):
            data["on_linear"] = loadings["linear"]
        groups = response.linear.terms_of(Group)
        for number, term in enumerate(groups, 1):
            of_block = np.zeros((len(term.block.coefficients), width))
            of_block[term.places] = loadings[f"group{number}"]
            data[f"on_group{number}"] = of_block
            data[f"level{number}"] = term.grouping.codes(on_records.rows.frame)[0] + 1
        for number in range(1, len(response.multiplied) + 1):
            data[f"on_taste{number}"] = loadings[f"taste{number}"][0]

        def log_name(log: Predictor | None) -> str:
            return log.operand.stan if log else ""

        context = {
            "tastes": [
                {
                    "median": taste.median.population.slopes.stan,
                    "log": log_name(taste.log),
                    "is_price": taste is response.price,
                }
                for taste in response.multiplied
            ],
            "log_scale": log_name(response.log_scale),
            "blocks_of": [(term.block.id, term.block.single) for term in groups],
        }
        logs = [replace(log.fragment(on_records), size="records") for log in self._logs]
        parts: dict[str, Any] = {
            "sizes": Fragment("reformulations/taste_records.stan.j2", data={"records": data.pop("records")}),
            "coefficients": population.coefficients(build),
            "blocks": [term.block.fragment(build) for term in groups],
            "logs": logs,
            "medians": [taste.median.population.coefficients(build) for taste in response.multiplied],
        }
        return tree.substitute(
            response.key, Fragment("reformulations/taste_panel.stan.j2", context, data, parts=parts)
        )
