"""Objects from a data file."""

from dataclasses import replace
from typing import Literal

from wsnsim.data.objects.source import OBJECT_SOURCES, FeatureSource, ObjectDataset
from wsnsim.errors import InputError
from wsnsim.randomness import Seed
from wsnsim.readers.inline import NameOrNumber
from wsnsim.readers.table_options import Columns, TableFile, TableOptions, TableReference
from wsnsim.readers.text import read_text
from wsnsim.scenario import InputFile


@OBJECT_SOURCES.add
class File(TableFile, FeatureSource):
    """A table or an ARFF file, with a row per object."""

    kind: Literal["file"] = "file"
    path: InputFile
    """The file: text (plain or gzip), ARFF, Parquet, NPY or a workbook."""
    columns: Columns | None = None
    """The features, by name or by 1-based number. Default: all numeric columns except ids and `truth`."""
    truth: NameOrNumber | None = None
    """The column of true classes, in `truth_file` if there is one. Default: a column named e.g. class or label."""
    truth_file: TableReference | None = None
    """A second file with the true classes."""

    def load_dataset(self, seed: Seed) -> ObjectDataset:
        from wsnsim.readers.formats.objects import read_objects

        if ".arff" in map(str.lower, self.path.suffixes):
            return self._load_arff()
        objects = read_objects(self, self.columns, self.truth, self.truth_file)
        dataset = self.build_dataset(objects.values, objects.truth, objects.names)
        return replace(dataset, rows_skipped=objects.rows_skipped)

    def _load_arff(self) -> ObjectDataset:
        from wsnsim.readers.formats.arff import read_arff
        from wsnsim.readers.formats.objects import read_labels

        for key in TableOptions.model_fields:
            if key != "encoding" and getattr(self, key) is not None:
                raise InputError(
                    "applies to tables only; an ARFF file declares its format in its header", f"data.{key}"
                )
        text, truth_column = read_text(self.path, self.encoding), None if self.truth_file else self.truth
        values, names, truth = read_arff(self.path, text, self.columns, truth_column)
        if self.truth_file:
            truth = read_labels(self.truth_file, values.shape[0], self.truth)
        return self.build_dataset(values, truth, names)
