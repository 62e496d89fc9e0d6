package config

// The limits on input, each well above real use. docs/file.md states them.
const (
	maxFileSize  = 4 << 20         // a file or user-data, as read
	maxUnpacked  = 4 * maxFileSize // all that its gzip, base64 and MIME layers unpack to
	maxLayers    = 8               // those layers, one inside another
	maxNesting   = 32              // YAML lists and mappings, one inside another
	maxMarks     = 500_000         // line breaks, commas, brackets and list dashes, which cost the YAML library memory
	maxPath      = 4095            // bytes in a path under files, as in Linux
	maxValues    = 200_000         // YAML keys and values, with aliases expanded
	maxExpansion = 2 * maxFileSize // their bytes
	maxProblems  = 100             // errors reported for one file
)
