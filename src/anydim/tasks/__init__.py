"""Task sources: functions from a `torch.Generator` to a batch of tasks."""

from anydim.tasks.gp import GP
from anydim.tasks.groups import Groups
from anydim.tasks.images import Images, Video
from anydim.tasks.landmarks import Landmarks
from anydim.tasks.sawtooth import Sawtooth
from anydim.tasks.series import Series
from anydim.tasks.sines import Sines
from anydim.tasks.source import Mixture, Source, Tasks, TaskSource, fixed
from anydim.tasks.specs import from_spec
from anydim.tasks.student_t import StudentT
from anydim.tasks.tables import Tables
from anydim.tasks.tuning import Tuning

__all__ = [
    "GP",
    "Groups",
    "Images",
    "Landmarks",
    "Mixture",
    "Sawtooth",
    "Series",
    "Sines",
    "Source",
    "StudentT",
    "Tables",
    "TaskSource",
    "Tasks",
    "Tuning",
    "Video",
    "fixed",
    "from_spec",
]
