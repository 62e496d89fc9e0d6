package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// store is as much of the Kubernetes API as joining a node and waiting for it takes. It speaks JSON only.
type store struct {
	http.ServeMux
	file string

	mutex   sync.Mutex
	events  []storeEvent // all changes ever; an event's resourceVersion is its position
	changed chan struct{}
}

type storeEvent struct {
	Path   string          `json:"path"`
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

func newStore(file string, version object) *store {
	s := &store{file: file, changed: make(chan struct{})}
	if exists(file) {
		check(json.Unmarshal([]byte(text(file)), &s.events))
	}
	for collection, kind := range map[string]string{nodesPath: "Node", "/api/v1/namespaces/kube-system/secrets": "Secret"} {
		s.HandleFunc("GET "+collection, func(w http.ResponseWriter, r *http.Request) { s.list(w, r, kind) })
		s.HandleFunc("POST "+collection, func(w http.ResponseWriter, r *http.Request) { s.create(w, r, kind) })
		s.HandleFunc(collection+"/{name}", s.item)
		s.HandleFunc(collection+"/{name}/status", s.item)
	}
	for _, probe := range []string{"/readyz", "/livez", "/healthz"} {
		s.Handle(probe, constant([]byte("ok")))
	}
	s.HandleFunc("/version", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, version) })
	return s
}

// current returns the objects that exist. The mutex must be held, as for record.
func (s *store) current() map[string]json.RawMessage {
	objects := map[string]json.RawMessage{}
	for _, event := range s.events {
		objects[event.Path] = event.Object
		if event.Type == "DELETED" {
			delete(objects, event.Path)
		}
	}
	return objects
}

func (s *store) record(path, eventType string, value object) {
	merge(value, object{"metadata": object{"resourceVersion": strconv.Itoa(len(s.events) + 1)}})
	s.events = append(s.events, storeEvent{path, eventType, encode(value)})
	write(s.file, encode(s.events), 0o600)
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *store) create(w http.ResponseWriter, r *http.Request, kind string) {
	value, ok := readObject(w, r)
	if !ok {
		return
	}
	var named nodeObject
	check(json.Unmarshal(encode(value), &named))
	path := r.URL.Path + "/" + named.Metadata.Name
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.current()[path] != nil {
		refuse(w, http.StatusConflict, "AlreadyExists", path+" already exists")
		return
	}
	merge(value, object{"apiVersion": "v1", "kind": kind, "metadata": object{"uid": randomHex(32), "creationTimestamp": now()}})
	s.record(path, "ADDED", value)
	reply(w, http.StatusCreated, value)
}

func (s *store) item(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimSuffix(r.URL.Path, "/status")
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var value object
	if json.Unmarshal(s.current()[path], &value) != nil {
		refuse(w, http.StatusNotFound, "NotFound", path+" not found")
		return
	}
	switch r.Method {
	case http.MethodGet:
	case http.MethodDelete:
		s.record(path, "DELETED", value)
	default:
		patch, ok := readObject(w, r)
		if !ok {
			return
		}
		merge(value, patch)
		s.record(path, "MODIFIED", value)
	}
	reply(w, http.StatusOK, value)
}

func (s *store) list(w http.ResponseWriter, r *http.Request, kind string) {
	s.mutex.Lock()
	objects, version := s.current(), len(s.events)
	s.mutex.Unlock()
	items := []json.RawMessage{}
	for _, path := range slices.Sorted(maps.Keys(objects)) {
		if selects(r, path, objects[path]) {
			items = append(items, objects[path])
		}
	}
	listed := object{"resourceVersion": strconv.Itoa(version)}
	query := r.URL.Query()
	if watch, _ := strconv.ParseBool(query.Get("watch")); !watch {
		reply(w, http.StatusOK, object{"apiVersion": "v1", "kind": kind + "List", "metadata": listed, "items": items})
		return
	}

	w.Header().Set("Content-Type", "application/json")
	send := func(eventType string, value any) {
		_, _ = w.Write(append(encode(object{"type": eventType, "object": value}), '\n'))
	}
	initialEvents := query.Get("sendInitialEvents") == "true"
	if since, _ := strconv.Atoi(query.Get("resourceVersion")); since > 0 && !initialEvents {
		version, items = min(since, version), nil
	}
	for _, item := range items {
		send("ADDED", item)
	}
	if initialEvents {
		listed["annotations"] = object{"k8s.io/initial-events-end": "true"}
		send("BOOKMARK", object{"apiVersion": "v1", "kind": kind, "metadata": listed})
	}
	for r.Context().Err() == nil {
		s.mutex.Lock()
		events, changed := s.events[version:], s.changed
		s.mutex.Unlock()
		for _, event := range events {
			if selects(r, event.Path, event.Object) {
				send(event.Type, event.Object)
			}
		}
		version += len(events)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
	}
}

func selectedName(r *http.Request) string {
	return strings.TrimPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=")
}

// selects knows selectors for a name and for labels that exist or are equal.
func selects(r *http.Request, objectPath string, value json.RawMessage) bool {
	var labelled nodeObject
	check(json.Unmarshal(value, &labelled))
	for term := range strings.FieldsFuncSeq(r.URL.Query().Get("labelSelector"), func(c rune) bool { return c == ',' }) {
		key, want, compares := strings.Cut(term, "=")
		if got, has := labelled.Metadata.Labels[key]; !has || compares && got != want {
			return false
		}
	}
	return path.Dir(objectPath) == r.URL.Path && (selectedName(r) == "" || selectedName(r) == path.Base(objectPath))
}

func readObject(w http.ResponseWriter, r *http.Request) (value object, ok bool) {
	if err := json.NewDecoder(r.Body).Decode(&value); err != nil {
		refuse(w, http.StatusUnsupportedMediaType, "UnsupportedMediaType", err.Error())
		return nil, false
	}
	return value, true
}

// merge applies a JSON merge patch.
func merge(into, patch object) {
	for key, value := range patch {
		inner, isObject := value.(object)
		existing, wasObject := into[key].(object)
		switch {
		case value == nil:
			delete(into, key)
		case isObject && wasObject:
			merge(existing, inner)
		default:
			into[key] = value
		}
	}
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }
