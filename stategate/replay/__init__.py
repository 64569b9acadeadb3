"""Today's gate on yesterday's calls: any agent's transcripts, or our own journal."""

from stategate.replay.database import ReadBodies
from stategate.replay.shadow import Judgement, Shadow
from stategate.replay.tally import Tally
from stategate.replay.transcripts import Problem, Transcript, read_transcripts, transcript_of
from stategate.replay.whatif import past_runs
