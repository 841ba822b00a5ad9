package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot/models"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// apiClient makes Bot API requests. It uses only the types of go-telegram/bot, because that library's
// client acknowledges an update before it is handled, and discards the status of a proxy's
// response.
type apiClient struct {
	client         *http.Client
	baseURL, token string
}

// callTimeout is how long a response may take, in addition to any long-poll wait.
const callTimeout = 15 * time.Second

// apiError is an error response from Telegram. It wraps the error's classification for a send.
type apiError struct {
	error
	code        int
	description string
	movedTo     int64 // the supergroup that a group has become
}

func (e *apiError) Unwrap() error { return e.error }

// asAPIError returns the apiError in err's chain, or a zero one.
func asAPIError(err error) apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return *e
	}
	return apiError{}
}

// call calls a Bot API method with JSON parameters. result may be nil.
func (c apiClient) call(ctx context.Context, timeout time.Duration, method string, params, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer came in %s", timeout))
	defer cancel()
	return c.post(ctx, method, "application/json", run.JSON(params), result)
}

func (c apiClient) post(ctx context.Context, method, contentType string, body []byte, result any) error {
	resp, err := channel.HTTPPost(ctx, c.client, c.baseURL+"/bot"+c.token+"/"+method, contentType, body)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()

	var answer struct {
		OK          bool            `json:"ok"`
		Result      json.RawMessage `json:"result"`
		Code        int             `json:"error_code"`
		Description string          `json:"description"`
		Parameters  struct {
			RetryAfter int   `json:"retry_after"`
			MovedTo    int64 `json:"migrate_to_chat_id"`
		} `json:"parameters"`
	}
	data, err := io.ReadAll(resp.Body)
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	switch {
	case answer.OK && result == nil:
		return nil
	case answer.OK:
		return json.Unmarshal(answer.Result, result)
	case answer.Code != 0:
		if seconds := answer.Parameters.RetryAfter; seconds > 0 {
			resp.Header.Set("Retry-After", strconv.Itoa(seconds))
		}
		description := strings.ReplaceAll(answer.Description, c.token, "…")
		return &apiError{classifyError(answer.Code, resp.Header, description), answer.Code, description, answer.Parameters.MovedTo}
	case resp.StatusCode >= 300:
		return channel.ProxyError(resp, "the Bot API")
	case err != nil:
		return fmt.Errorf("the answer could not be read: %w", err)
	}
	return errors.New("the answer is not the Bot API's")
}

func classifyError(code int, header http.Header, description string) error {
	if isBadToken(code) {
		return channel.Retryable(0, "Telegram refuses the token (HTTP %d): get the current one from @BotFather, and set channels.telegram.token", code)
	}
	return channel.StatusError(code, header, description)
}

// isBadToken includes 404, which is Telegram's response to a token that was never issued.
func isBadToken(code int) bool { return code == http.StatusUnauthorized || code == http.StatusNotFound }

// download opens the file of an incoming message.
func (c apiClient) download(ctx context.Context, id string) (io.ReadCloser, error) {
	var file models.File
	params := struct {
		ID string `json:"file_id"`
	}{id}
	switch err := c.call(ctx, time.Minute, "getFile", params, &file); {
	case err != nil:
		return nil, err
	case file.FilePath == "":
		return nil, errors.New("there is no way to fetch it from Telegram")
	case strings.HasPrefix(file.FilePath, "/"):
		return nil, errors.New("the Bot API server keeps it on its own disk: start that without --local")
	}
	path := url.URL{Path: file.FilePath}
	return channel.Download(ctx, c.client, c.baseURL+"/file/bot"+c.token+"/"+path.EscapedPath(), nil)
}
