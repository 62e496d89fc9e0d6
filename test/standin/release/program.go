package release

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// program is the stand-in: the file that RKEBOOT_TEST_STANDIN names, else a fresh build.
var program = sync.OnceValues(func() ([]byte, error) {
	if prebuilt := os.Getenv("RKEBOOT_TEST_STANDIN"); prebuilt != "" {
		return os.ReadFile(prebuilt)
	}
	dir, err := os.MkdirTemp("", "standin")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	built := filepath.Join(dir, "standin")
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", built, "github.com/rkeboot/rkeboot/test/standin")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the stand-in: %w\n%s", err, output)
	}
	return os.ReadFile(built)
})

// stampedProgram gives the stand-in a version without linking it again. For another
// architecture only the ELF header changes, which is enough to be told apart and refused.
func stampedProgram(spec Spec) ([]byte, error) {
	plain, err := program()
	if err != nil {
		return nil, err
	}
	padding := make([]byte, spec.ProgramPadding)
	random := rand.NewChaCha8([32]byte{})
	for block := range slices.Chunk(padding, 3<<10) {
		_, _ = random.Read(block[:len(block)/3])
	}
	stamped := slices.Concat(plain, padding, fmt.Appendf(nil, "%-*s", wire.TrailerSize, cmp.Or(spec.Reports, spec.Version)))
	if spec.Arch != runtime.GOARCH {
		const machineOffset = 18
		machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[spec.Arch]
		binary.LittleEndian.PutUint16(stamped[machineOffset:], uint16(machine))
	}
	return stamped, nil
}
