import json,dataclasses
from .errors import UsageError
def read_results(path): raise UsageError("placeholder")
def write_results(comparison, path): path.write_text(json.dumps(dataclasses.asdict(comparison)))
