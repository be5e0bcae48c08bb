"""Drives `warpback debug TRACE` through a pseudo-terminal: debug_terminal.py WARPBACK TRACE LONG_TRACE"""
import os
import pty
import re
import sys


class Session:
    def __init__(self, trace=sys.argv[2]):
        self.unread = b""
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            os.execv(sys.argv[1], [sys.argv[1], "debug", trace])

    def expect(self, pattern):
        """Waits for the pattern, and drops all output up to its end."""
        while not (match := re.search(pattern.encode(), self.unread)):
            try:
                self.unread += os.read(self.terminal, 65536)
            except OSError:
                sys.exit(f"the shell ended without {pattern!r}, after {self.unread!r}")
        self.unread = self.unread[match.end():]

    def type(self, keys, *patterns):
        os.write(self.terminal, keys.encode())
        for pattern in patterns:
            self.expect(pattern)

    def finish(self, keys):
        self.type(keys, "quit")
        assert os.waitpid(self.pid, 0)[1] == 0


PROMPT = r"\(warpback 1:\d+\) "

shell = Session()
shell.expect(r"\(warpback 1:0\) ")
shell.type("stepi 5\n", r"\(warpback 1:5\) ")
shell.type("\n", r"\(warpback 1:10\) ")
shell.type("reverse-stepi 7", "7")
shell.type("\x03", r"\(warpback 1:10\) ")
shell.type("posi\t\n", r"[\r\n]1:10\r", PROMPT)
shell.type("info brea\t\n", "No breakpoints", PROMPT)
shell.type("info li\tgive_\t\n", "Line 37 of", PROMPT)
shell.type("tbreak give_\t\n", "line 38", PROMPT)
shell.type("continue\n", r"\x1b\[\d+mgive_up\x1b", PROMPT)
shell.type("print signa\ts\n", r"\$1 = 10\r", PROMPT)
with open("a+script", "w") as script:
    script.write("echo from the script\\n")
shell.type("source ~/a+sc\t\n", "from the script", PROMPT)
# More rows than a terminal buffers, so the command is still running when Ctrl-C comes.
shell.type("x/4000000000xb $sp - 4000000\n", r"0x00\t")
shell.type("\x03", "interrupted", PROMPT)
shell.type("print total\n", r"\$2 = 0\r", PROMPT)
shell.finish("\x04")

shell = Session()
shell.expect(PROMPT)
shell.type("\x10\n", r"\$1 = 0\r", PROMPT)  # Ctrl-P finds the last session's last line
shell.finish("quit\n")

# Long commands show their progress, and Ctrl-C leaves the shell where it was.
shell = Session(sys.argv[3])
shell.expect(PROMPT)
shell.type("faults\n", r"Checking \[")
shell.type("\x03", "interrupted", r"\(warpback 1:0\) ")
shell.type("break 20 if x == 2\n", "Breakpoint 1", PROMPT)
shell.type("continue\n", r"Replaying \[")
shell.type("\x03", "interrupted", r"\(warpback 1:0\) ")
shell.type("history midway\n", "= 51", PROMPT)
shell.finish("quit\n")
