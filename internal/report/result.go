package report

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"
)

// Result is what a command found or did. It must marshal to a JSON object.
type Result interface {
	Text() string
}

// Verbatim marks a result that is printed without redaction: a constant
// document, or a credential that the user asked for by name.
type Verbatim interface {
	Result
	Verbatim()
}

// verdict is what every JSON result holds beside the command's own fields.
type verdict struct {
	Exit     Code     `json:"exit"`
	Failure  *Failure `json:"failure,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Finish prints a command's result and error, either of which may be nil, and
// returns the exit code.
func (o *Output) Finish(result Result, err error) Code {
	text, printErr := o.render(result, err)
	if printErr == nil && text != "" {
		_, printErr = io.WriteString(o.stdout, text)
	}
	if err == nil {
		err = printErr
	}
	failure := AsFailure(err)
	if failure == nil {
		return OK
	}
	o.Stepf("%s", strings.TrimSuffix(failure.Text(), "\n"))
	return failure.Code
}

func (o *Output) render(result Result, err error) (string, error) {
	if o.JSON {
		data, err := o.Marshal(result, err)
		return string(data), err
	}
	if result == nil {
		return "", nil
	}
	return o.filter(result)(result.Text()), nil
}

func (o *Output) filter(result Result) func(string) string {
	if _, ok := result.(Verbatim); ok {
		return strings.Clone
	}
	return o.Redact
}

// Marshal returns a result and its verdict as one redacted JSON object.
func (o *Output) Marshal(result Result, err error) ([]byte, error) {
	v := verdict{Failure: AsFailure(err), Warnings: o.warnings}
	if v.Failure != nil {
		v.Exit = v.Failure.Code
	}
	object, err := marshalRedacted(v, o.Redact)
	if err != nil {
		return nil, err
	}
	fields, err := marshalRedacted(result, o.filter(result))
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(fields, []byte(`{"`)) {
		object = append(append(object[:len(object)-1], ','), fields[1:]...)
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, object, "", "  ")
	return append(indented.Bytes(), '\n'), err
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?`)

// marshalRedacted redacts each string value by itself, so that no secret can
// hide behind an escape and no mask can break the syntax.
func marshalRedacted(value any, redact func(string) string) ([]byte, error) {
	data, err := json.Marshal(value)
	return jsonString.ReplaceAllFunc(data, func(literal []byte) []byte {
		var text string
		if isKey := json.Unmarshal(literal, &text) != nil; isKey {
			return literal
		}
		redacted, _ := json.Marshal(redact(text)) // a string always marshals
		return redacted
	}), err
}
