package report

// Warning is the finding on one line.
func (f Finding) Warning() string {
	text := f.ID + ": " + f.Observed
	if f.Fix != "" {
		text += " (fix: " + f.Fix + ")"
	}
	return text
}
