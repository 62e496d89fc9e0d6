package artifact

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

const versionTimeout = 30 * time.Second

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// InstalledVersion returns the version of an installed program; zero if there
// is none. It runs the program only if the receipt does not vouch for it.
func InstalledVersion(ctx context.Context, root host.Root, program string, receipt Receipt) (distro.Version, error) {
	if _, err := root.Stat(program); host.IsAbsent(err) {
		return distro.Version{}, nil
	}
	known := receipt.Fingerprint(program)
	if _, ok := holds(root, program, known); ok {
		return receipt.Version, nil
	}
	version, err := ProgramVersion(ctx, root.Path(program))
	if err != nil && ctx.Err() == nil && known.SHA256 != "" {
		return receipt.Version, nil // it is damaged, and installing again mends it
	}
	return version, err
}

// ProgramVersion asks an executable of RKE2 or K3s for its version. One that
// cannot run on this machine is searched for it.
func ProgramVersion(ctx context.Context, name string) (distro.Version, error) {
	file, err := os.Open(name)
	if err != nil {
		return distro.Version{}, err
	}
	defer file.Close()
	version, err := identify(ctx, file, name, distro.Version{})
	if err != nil {
		return version, fmt.Errorf("%s: %w", name, err)
	}
	return version, nil
}

// identify runs the program as name, if there is a name and it can run here.
func identify(ctx context.Context, file *os.File, name string, expected distro.Version) (distro.Version, error) {
	arch := archOf(file)
	if foreign := arch != "" && (runtime.GOOS != "linux" || arch != runtime.GOARCH); !foreign && name != "" {
		version, err := runVersion(ctx, file, name)
		if !errors.Is(err, os.ErrPermission) { // as on a noexec mount
			return version, err
		}
	}
	return searchVersion(io.NewSectionReader(file, 0, maxProgramSize), expected)
}

func runVersion(ctx context.Context, file *os.File, name string) (distro.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, name, "--version")
	command.ExtraFiles = []*os.File{file} // see inheritedFile
	command.WaitDelay = time.Second
	output, err := command.Output()
	if err != nil {
		return distro.Version{}, fmt.Errorf("--version failed: %w", errors.Join(err, ctx.Err()))
	}
	for field := range strings.FieldsSeq(string(output)) {
		if version, err := distro.ParseVersion(field); err == nil {
			return version, nil
		}
	}
	return distro.Version{}, fmt.Errorf("--version names no release: %.80q", output)
}

// inheritedFile is the name under which [runVersion] can run a file that has no other.
var inheritedFile = path.Join("/proc/self/fd", "3")

// The linker stores a program's version as a string of its own, so it ends in
// a zero byte. Versions in other strings run on into the next.
var stampedVersion = regexp.MustCompile(`^(v\d+\.\d+\.\d+(?:-rc\d+)?\+\w+)[\x00\s]`)

// searchVersion finds the version in a program's bytes.
func searchVersion(r io.Reader, expected distro.Version) (distro.Version, error) {
	const longest = 48
	var found []distro.Version
	block := make([]byte, blockSize)
	for kept, err := 0, error(nil); err == nil; {
		var n int
		if n, err = fill(block[kept:], r); unlessEOF(err) != nil {
			return distro.Version{}, err
		}
		text := block[:kept+n]
		for rest := text; ; rest = rest[1:] {
			at := bytes.Index(rest, []byte("v1."))
			if at < 0 {
				break
			}
			rest = rest[at:]
			if match := stampedVersion.FindSubmatch(rest[:min(longest, len(rest))]); match != nil {
				if version, err := distro.ParseVersion(string(match[1])); err == nil && !slices.Contains(found, version) {
					found = append(found, version)
				}
			}
		}
		kept = copy(block, text[max(0, len(text)-longest):])
	}
	return chooseVersion(found, expected)
}

func chooseVersion(found []distro.Version, expected distro.Version) (distro.Version, error) {
	if slices.Contains(found, expected) || len(found) == 0 && !expected.IsZero() {
		return expected, nil
	}
	// RKE2 is built on K3s and may name its version too.
	if own := slices.DeleteFunc(slices.Clone(found), func(v distro.Version) bool { return v.Distro != distro.RKE2 }); len(own) > 0 {
		found = own
	}
	if len(found) != 1 {
		return distro.Version{}, fmt.Errorf("it is not run here, and its bytes name %d releases; set version", len(found))
	}
	return found[0], nil
}

// ArchOf returns the architecture of the program in a file; "" if it holds none.
func ArchOf(name string) string {
	file, _, err := openRegular(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	return archOf(file)
}

func archOf(file io.ReaderAt) string {
	program, err := elf.NewFile(file)
	if err != nil {
		return ""
	}
	for arch, machine := range machines {
		if machine == program.Machine {
			return arch
		}
	}
	return program.Machine.String()
}

func checkArch(file io.ReaderAt, want string) error {
	switch arch := archOf(file); arch {
	case want:
		return nil
	case "":
		return errors.New("it is not a Linux program")
	default:
		return fmt.Errorf("it is a program for %s, not %s", arch, want)
	}
}
