package controller

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// shedProgram unmaps the pages of the binary that have been read in so far. Start-up touches most of it, to
// initialise Helm and the command line, which the controller never runs again: more memory than all its caches.
// Whatever is needed again comes back from the file, so a failure costs nothing but that memory.
func shedProgram() {
	program, _ := os.Executable()
	smaps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	for line := range strings.Lines(string(smaps)) {
		var from, to uintptr
		var rights string
		if n, _ := fmt.Sscanf(line, "%x-%x %s", &from, &to, &rights); n == 3 {
			if start, end = 0, 0; program != "" && strings.HasSuffix(line, " "+program+"\n") && !strings.Contains(rights, "w") {
				start, end = from, to
			}
		}
		// A page that was ever changed, by a relocation or a debugger, is anonymous, and the file could not restore it.
		if end > start && strings.Join(strings.Fields(line), " ") == "Anonymous: 0 kB" {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}
