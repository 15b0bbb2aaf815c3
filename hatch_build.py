"""Builds the parser's tables into the package, so that no installation has to build them."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ParserTables(BuildHookInterface):
    def initialize(self, version, build_data):
        sys.path.insert(0, self.root)
        from reconciler.language.syntax import tables

        self._folder = TemporaryDirectory()
        if version == "editable":
            tables.load_tables()
            return
        path = Path(self._folder.name, tables.TABLES_PATH.name)
        tables.save_tables(tables.build_tables(), path)
        build_data["force_include"][str(path)] = f"reconciler/language/syntax/{path.name}"

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()
