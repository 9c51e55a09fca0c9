"""Windows has no process groups to signal. A Job Object ends every process in it when it is closed."""

import sys

if sys.platform == "win32":
    import ctypes
    import struct
    from ctypes import wintypes

    _EXTENDED_LIMIT_INFORMATION = 9
    _KILL_ON_JOB_CLOSE = 0x2000
    _SET_QUOTA_AND_TERMINATE = 0x0100 | 0x0001

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    class Job:
        """A Job Object that holds one subprocess and all its descendants."""

        def __init__(self, pid: int) -> None:
            self._handle: wintypes.HANDLE | None = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
            # JOBOBJECT_EXTENDED_LIMIT_INFORMATION: all zero but LimitFlags, which follows two 64-bit times.
            limits = ctypes.create_string_buffer(144 if struct.calcsize("P") == 8 else 112)
            struct.pack_into("I", limits, 16, _KILL_ON_JOB_CLOSE)
            _kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMIT_INFORMATION, limits, len(limits))
            process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
            _kernel.AssignProcessToJobObject(self._handle, process)
            _kernel.CloseHandle(process)

        def close(self) -> None:
            if self._handle is not None:
                _kernel.CloseHandle(self._handle)
                self._handle = None
