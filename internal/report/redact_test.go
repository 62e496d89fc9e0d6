package report_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/report"
)

func TestRedactKnowsEverySpelling(t *testing.T) {
	const password = `s3 "cr/et"&<more>`
	var redactor report.Redactor
	redactor.Learn(password + "\n")
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	for _, text := range []string{
		password, fmt.Sprintf("%q", password), url.QueryEscape(password), url.PathEscape(password),
		encode(password), encode("a:" + password), encode("ab:" + password), encode("node:" + password + "\n"),
	} {
		got := redactor.Redact("<" + text + ">")
		if left := strings.Replace(got, report.Mask, "", 1); left == got || len(left) > 14 {
			t.Errorf("Redact(%q) = %q", text, got)
		}
	}
}

func TestRedact(t *testing.T) {
	hash := strings.Repeat("ab", 32)
	for _, test := range []struct{ name, secret, text, want string }{
		{"a token's password alone", "K10" + hash + "::node:hunter22", "bad password hunter22", "bad password [redacted]"},
		{"a URL's password alone", "postgres://k3s:p%40ssword@db/k3s", "denied: p@ssword", "denied: [redacted]"},
		{"an unknown token", "", "join with K10" + hash + "::server:hunter22 now", "join with K10" + hash + "::server:[redacted] now"},
		{"an unknown URL password", "", "GET https://me:hunter22@host/x", "GET https://me:[redacted]@host/x"},
		{"a port is no password", "", "https://10.0.0.1:9345/cacerts by a@b", "https://10.0.0.1:9345/cacerts by a@b"},
		{"a short secret, as a word only", "a", "bad token a: again", "bad token [redacted]: again"},
		{"terminal controls", "", "a\x1b[2Jb\r\nc\u009b", "a[2Jb\nc"},
	} {
		var redactor report.Redactor
		redactor.Learn(report.Secret(test.secret))
		if got := redactor.Redact(test.text); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

type note struct {
	Changed bool   `json:"changed"`
	Note    string `json:"note"`
}

func (n note) Text() string { return n.Note }

func TestJSONStaysValidAndSecretFree(t *testing.T) {
	var stdout, stderr strings.Builder
	out := report.NewOutput(&stdout, &stderr)
	out.JSON = true
	out.Learn("changed", "5", "<a&b>\\")
	code := out.Finish(note{true, "saw <a&b>\\"}, fmt.Errorf("join: %w", report.Failf(report.NotUp, "token changed").Fixf("mend it")))

	var got struct {
		note
		Exit    int
		Failure struct{ Cause, Fix string }
	}
	if err := json.Unmarshal([]byte(stdout.String()), &got); err != nil {
		t.Fatal(err, stdout.String())
	}
	if code != report.NotUp || got.Exit != 5 || got.note != (note{true, "saw [redacted]"}) || got.Failure.Cause != "join: token [redacted]" {
		t.Errorf("exit %d with %s", code, stdout.String())
	}
	if want := "error: join: token [redacted]\nfix: mend it\n"; stderr.String() != want {
		t.Errorf("stderr is %q, want %q", stderr.String(), want)
	}
}
