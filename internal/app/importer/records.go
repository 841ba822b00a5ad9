package importer

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxRecordBytes = 64 << 20

// recordStream calls visit for each record of a transcript, oldest first. A record's bytes are
// valid only during that call.
type recordStream func(ctx context.Context, visit func(record []byte) error) error

func recordsInFile(path string) recordStream {
	return func(ctx context.Context, visit func([]byte) error) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		lines := bufio.NewScanner(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, maxRecordBytes)
		for lines.Scan() && ctx.Err() == nil {
			for line := range bytes.SplitSeq(lines.Bytes(), []byte("\r")) {
				line = bytes.TrimSpace(line)
				if len(line) == 0 {
					continue
				} else if err := visit(line); err != nil {
					return err
				}
			}
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			return fmt.Errorf("%s has a line over the limit of %d MiB", path, maxRecordBytes>>20)
		}
		return errors.Join(lines.Err(), ctx.Err())
	}
}

func (db *database) records(sessionID string) recordStream {
	return func(ctx context.Context, visit func([]byte) error) error {
		compressedColumn := "NULL" // an older OpenClaw has no such column
		_ = db.QueryRowContext(ctx, `SELECT name FROM pragma_table_info('transcript_events') WHERE name = 'event_zstd'`).Scan(&compressedColumn)
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxRecordBytes))
		if err != nil {
			return err
		}
		defer decoder.Close()
		var decompressed []byte
		return db.eachRow(ctx, func(row []sql.RawBytes) (err error) {
			if len(row[1]) == 0 {
				return visit(row[0])
			}
			decompressed, err = decoder.DecodeAll(row[1], decompressed[:0])
			if err != nil {
				return visit(nil) // an empty record counts as unreadable
			}
			return visit(decompressed)
		}, `SELECT event_json, `+compressedColumn+` FROM transcript_events WHERE session_id = ? ORDER BY seq`, sessionID)
	}
}
