package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Before v1.36, each start of RKE2 adds the cluster's values to every HelmChart
// in the manifests directory, and writes the file back in its own spelling.
var (
	injectedValue = regexp.MustCompile(`global\.(cluster(CIDR|DNS|Domain)|serviceCIDR|rke2DataDir|prime\.enabled|(cattle\.)?systemDefault)`)
	strippedKey   = regexp.MustCompile(`^kubectl\.kubernetes\.io/|cattle\.io/`) // of labels and annotations
)

// lasting returns the part of a file's content that upstream leaves as it is.
func (p *Plan) lasting(name string, data []byte) []byte {
	if !strings.HasPrefix(name, p.Layout().ManifestsDir()+"/") || !bytes.Contains(data, []byte("HelmChart")) {
		return data
	}
	var objects []map[string]any
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
		var object unstructured.Unstructured
		if err := documents.Decode(&object.Object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return data
		}
		if list, err := object.ToList(); err == nil && object.IsList() {
			for _, item := range list.Items {
				objects = append(objects, lastingFields(item))
			}
		} else if object.Object != nil {
			objects = append(objects, lastingFields(object))
		}
	}
	text, _ := json.Marshal(objects) // they came from JSON
	return text
}

func lastingFields(object unstructured.Unstructured) map[string]any {
	kept := func(pairs map[string]string) map[string]string {
		maps.DeleteFunc(pairs, func(key, _ string) bool { return strippedKey.MatchString(key) })
		if len(pairs) == 0 {
			return nil
		}
		return pairs
	}
	fields := object.Object
	fields["metadata"] = []any{object.GetNamespace(), object.GetName(), kept(object.GetLabels()), kept(object.GetAnnotations())}
	delete(fields, "status")

	spec, _ := fields["spec"].(map[string]any)
	if values, ok := spec["set"].(map[string]any); ok {
		if maps.DeleteFunc(values, func(key string, _ any) bool { return injectedValue.MatchString(key) }); len(values) == 0 {
			delete(spec, "set")
		}
	}
	if len(spec) == 0 {
		delete(fields, "spec")
	}
	return fields
}
