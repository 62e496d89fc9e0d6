package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

// statusError is an answer other than success.
type statusError struct {
	url  string
	code int
	body []byte
}

func (e statusError) Error() string {
	return fmt.Sprintf("%s: %d %s", e.url, e.code, http.StatusText(e.code))
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[statusError](err)
	return ok && status.code == code
}

func newClient(config *tls.Config) *http.Client {
	return &http.Client{Timeout: 20 * time.Second, Transport: newTransport(config)}
}

func newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: 30 * time.Second}
}

func exchange(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return nil, statusError{request.URL.String(), response.StatusCode, body}
	}
	return body, err
}

// serve answers in the background, over TLS unless config is nil.
func serve(listener net.Listener, config *tls.Config, handler http.Handler) {
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(infoLog{}, "", 0)}
	go func() { check(server.Serve(listener)) }()
}

type infoLog struct{}

func (infoLog) Write(line []byte) (int, error) {
	infof("Cluster-Http-Server %s", line)
	return len(line), nil
}

func reply(w http.ResponseWriter, code int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // the client may have left
}

// refuse answers with a Kubernetes Status, as both the supervisor and the API do.
func refuse(w http.ResponseWriter, code int, reason, message string) {
	reply(w, code, object{
		"kind": "Status", "apiVersion": "v1", "metadata": object{}, "status": "Failure", "message": message, "reason": reason, "code": code,
	})
}

func constant(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
}
