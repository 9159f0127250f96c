import os

PathName = str | os.PathLike[str]
CallOptions = FileOptions = JobOptions = LoadOptions = WrapOptions = PlanOptions = dict
