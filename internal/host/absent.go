package host

// IgnoreAbsent returns err unless it says that there is no such thing.
func IgnoreAbsent(err error) error {
	if IsAbsent(err) {
		return nil
	}
	return err
}
