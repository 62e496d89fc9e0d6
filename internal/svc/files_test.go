package svc_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rkeboot/rkeboot/internal/svc"
	"github.com/rkeboot/rkeboot/test/unit"
)

func TestServiceReadsAUnitAndItsDropIn(t *testing.T) {
	var service svc.Service
	for _, text := range []string{
		"[Service]\nEnvironmentFile=-/gone\nEnvironmentFile=\nEnvironmentFile=-/etc/default/%N\nExecStart=/bin/old\n",
		"[Service]\nEnvironment=\"A=one two\" B=x\nExecStart=\nExecStart=/usr/local/bin/k3s \\\n    server \\\n\t'--node-label' \\\n\t'a=b c' \\\n\t$A --id=${B} --token=a$b${B}$$ \\\n\n",
	} {
		if err := service.Read("k3s", "unit", []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"/usr/local/bin/k3s", "server", "--node-label", "a=b c", "one", "two", "--id=x", "--token=a$bx$"}
	if diff := cmp.Diff(want, service.Args(service.Environment)) + cmp.Diff([]string{"/etc/default/k3s"}, service.EnvFiles); diff != "" {
		t.Error(diff)
	}
}

func TestParseEnvironment(t *testing.T) {
	text := "# C=no\nA=bare value  \r\n B = 'single \\ $x'\nD=\"two\nlines \\\" \\n\"\nE=con\\\ntinued\nF=\nexport G=no\n"
	want := svc.Environment{"A": "bare value", "B": `single \ $x`, "D": "two\nlines \" \\n", "E": "continued", "F": ""}
	if diff := cmp.Diff(want, svc.ParseEnvironment([]byte(text))); diff != "" {
		t.Error(diff)
	}
}

func TestTextStaysTextInAnEnvironmentFile(t *testing.T) {
	unit.Property(t, func(t *rapid.T) {
		value := rapid.StringOf(rapid.RuneFrom([]rune("aB=\"'\\$`#\n %"))).Draw(t, "value")
		file := svc.EditEnvironment([]byte("# mine\nKEEP=1\nGONE=2\nSET=3"), []string{"GONE"}, svc.Environment{"SET": value})
		if diff := cmp.Diff(svc.Environment{"KEEP": "1", "SET": value}, svc.ParseEnvironment(file)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTextStaysTextInACommand(t *testing.T) {
	unit.Property(t, func(t *rapid.T) {
		args := []string{"/bin/k3s", rapid.StringOf(rapid.RuneFrom([]rune("aN\"'\\${}%; "))).Draw(t, "argument")}
		text, err := svc.WithCommand([]byte("[Service]\nExecStart=/bin/old\n"), args)
		var service svc.Service
		if err != nil || service.Read("k3s", "unit", text) != nil {
			t.Fatal(err, string(text))
		}
		if diff := cmp.Diff(args, service.Args(nil)); diff != "" {
			t.Fatal(diff, string(text))
		}
	})
}
