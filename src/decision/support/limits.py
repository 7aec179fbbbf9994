"""Every fixed limit on input. ``docs/limits.md`` states them for users."""

MAX_OPTIONS = 4096
MAX_LEVELS = 10
MAX_QUESTIONS = 1024
MAX_SCORED_TAGS = 256  # Of a multi whose objective is "iou" or "f1", which takes their cube in steps.
MAX_ACTIONS = 255  # And outcomes, of an act. One more action may defer.
MAX_CHUNK = 1000  # Candidates of a rank in one list.
MAX_SHORTLIST = 255  # And in its final choice.
MAX_NESTING = 64
MAX_ROTATIONS = 26
MAX_ENCODER_TOKENS = 32_768  # Of one text, which a small encoder reads in windows.
MAX_RECORD_BYTES = 16 * 1024 * 1024  # One line of a data file, one request file or one questions file.
MAX_REQUEST_CHARACTERS = 2**28  # A request's rendered state, times the prompts that repeat it.
MAX_YAML_VALUES = 200_000  # With aliases written out.
MAX_WORKBOOK_BYTES = 512 * 1024 * 1024  # Unpacked.
MAX_EDITED_SHEET_BYTES = 64 * 1024 * 1024  # Unpacked. A sheet that comes back as it went in is held in memory.
MAX_TABLE_NAMES = 20_000  # Rows may each have keys and questions of their own, and memory must stay bounded.
MAX_LABELLED_ROWS = 500_000  # Of a sheet in decision label, which holds them and their vectors in memory.
MAX_SLICE_VALUES = 1000
MAX_REPLY_BYTES = 64 * 1024 * 1024  # From a remote model.
MAX_OUTCOMES = 1000  # In one request to the server.
MAX_IMAGES = 16  # In one request, with its audio clips.
MAX_AUDIO_SECONDS = 30  # Of one clip. Gemma 4's processor would silently cut off the rest.
MAX_IMAGE_BYTES = 32 * 1024 * 1024  # Or of a clip.
MAX_IMAGE_PIXELS = 2**26
MAX_IMAGE_RATIO = 200  # Of the long side to the short.

# A prompt may fill the model's context. These two apply where that says nothing, or before it can be counted.
DEFAULT_CONTEXT_TOKENS = 4096
MAX_CHARACTERS_PER_TOKEN = 16
