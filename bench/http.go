package main

import (
	"fmt"
	"io"
	"net/http"
	"time"
)

var httpClient = &http.Client{Timeout: timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 2 * sessions}}

// timeRequest sends a request, and times it until the whole response is read. Any status but 200 is
// an error.
func timeRequest(request *http.Request) (answer []byte, took time.Duration, err error) {
	began := time.Now()
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err = io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %.300s", request.URL, response.Status, answer)
	}
	return answer, time.Since(began), err
}
