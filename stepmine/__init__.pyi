# The public interface. Type checkers read this list, and `__init__.py` loads its names lazily.

from .formats.protocol import Format as Format
from .formats.protocol import MalformedStep as MalformedStep
from .jobs.convert_reward import convert_reward as convert_reward
from .jobs.doctor import doctor as doctor
from .jobs.draft import draft as draft
from .jobs.estimate import estimate as estimate
from .jobs.evaluate import evaluate as evaluate
from .jobs.evolve import AwaitingModels as AwaitingModels
from .jobs.evolve import evolve as evolve
from .jobs.export import EmptyExport as EmptyExport
from .jobs.export import export as export
from .jobs.export import funnel as funnel
from .jobs.generate import generate as generate
from .jobs.grade import grade as grade
from .jobs.import_problems import import_problems as import_problems
from .jobs.import_rstar import import_rstar as import_rstar
from .jobs.job_file import load_job as load_job
from .jobs.prompt import prompt as prompt
from .jobs.query import connect as connect
from .jobs.query import sql as sql
from .jobs.regrade import regrade as regrade
from .jobs.repair import repair as repair
from .jobs.report import write_report as write_report
from .jobs.status import status as status
from .jobs.train import train as train
from .schemas.errors import StepmineError as StepmineError
from .schemas.errors import UsageError as UsageError
from .schemas.job import Job as Job
from .schemas.job import SearchSpec as SearchSpec
from .schemas.protocols import Task as Task
from .schemas.records import Action as Action
from .schemas.records import Completion as Completion
from .schemas.records import Finish as Finish
from .schemas.records import Grade as Grade
from .schemas.records import Status as Status
from .schemas.records import Step as Step
from .schemas.records import Verdict as Verdict
from .search.expander import Expander as Expander
from .search.strategies import Strategy as Strategy
from .search.tree import Node as Node
from .search.tree import Tree as Tree
from .search.uct import select_child as select_child
from .search.verifier import Verifier as Verifier

__version__: str
