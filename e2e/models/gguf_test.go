package models

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"reins/internal/testkit/expect"
)

// The test model is a llama whose next token depends only on the last one, so its output is known.
// Each byte of a prompt is one token.
const (
	// answer is what the model says. No letter may occur twice in it.
	answer = "ready"
	// answerTokens counts the token that ends the turn too.
	answerTokens = int64(len(answer) + 1)
	// callCue makes the model write toolCall instead, when a template ends the prompt with it.
	callCue  = "?"
	toolCall = `<tool_call>{"name":"list_files","arguments":{"path":"."}}</tool_call>`

	width = 32 // of every layer; attention over a long prompt takes time in step with it
)

// The tokens, in the vocabulary's order. One for each byte value follows them.
const (
	unknownToken = iota
	startToken
	endToken
	callToken
	spaceToken
	firstByteToken
	vocabularySize = firstByteToken + 256
)

// The numbers that GGUF gives to the types of metadata.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeString  uint32 = 8
	typeArray   uint32 = 9
)

// encode writes values as GGUF does: little-endian, and each string after its length.
func encode(values ...any) []byte {
	var out []byte
	for _, value := range values {
		if text, ok := value.(string); ok {
			out = append(binary.LittleEndian.AppendUint64(out, uint64(len(text))), text...)
		} else {
			out = expect.Must(binary.Append(out, binary.LittleEndian, value))
		}
	}
	return out
}

func tokenizerMetadata() [][]byte {
	const normal, unknown, control, byteValue = 1, 2, 3, 6
	texts := encode("<unk>", "<s>", "</s>", toolCall, "▁")
	kinds := []int32{unknown, control, control, normal, normal}
	for value := range 256 {
		texts = append(texts, encode(fmt.Sprintf("<0x%02X>", value))...)
		kinds = append(kinds, byteValue)
	}
	const count = uint64(vocabularySize)
	return [][]byte{
		encode("tokenizer.ggml.model", typeString, "llama"),
		encode("tokenizer.ggml.tokens", typeArray, typeString, count, texts),
		encode("tokenizer.ggml.token_type", typeArray, typeInt32, count, kinds),
		encode("tokenizer.ggml.scores", typeArray, typeFloat32, count, make([]float32, count)),
		encode("tokenizer.ggml.unknown_token_id", typeUint32, uint32(unknownToken)),
		encode("tokenizer.ggml.bos_token_id", typeUint32, uint32(startToken)),
		encode("tokenizer.ggml.eos_token_id", typeUint32, uint32(endToken)),
	}
}

// nextToken is the model's whole behaviour.
func nextToken(last int) int {
	letter := strings.IndexRune(answer, rune(last-firstByteToken))
	switch {
	case last == firstByteToken+int(callCue[0]):
		return callToken
	case last == callToken, letter == len(answer)-1:
		return endToken
	default:
		return firstByteToken + int(answer[letter+1])
	}
}

// tensor is a vector of width values, or a matrix with rows of that length.
type tensor struct {
	name   string
	values []float32
}

// tensors makes weights that follow nextToken. The one block is all zeros, so it passes on the last
// token's embedding, which has a 1 in the column that the output layer ties to the next token.
func tensors() []tensor {
	embedding := make([]float32, vocabularySize*width)
	output := make([]float32, vocabularySize*width)
	var columns []int
	for token := range vocabularySize {
		next := nextToken(token)
		if !slices.Contains(columns, next) {
			columns = append(columns, next)
		}
		column := slices.Index(columns, next)
		embedding[token*width+column] = 1
		output[next*width+column] = 20 // far more than a sampler's temperature or penalties can undo
	}
	all := []tensor{{"token_embd", embedding}, {"output", output}}
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		all = append(all, tensor{name, slices.Repeat([]float32{1}, width)})
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		all = append(all, tensor{"blk.0." + name, make([]float32, width*width)})
	}
	return all
}

// weights returns the test model as a file in version 3 of GGUF.
func weights() []byte {
	const version, float32Tensor, alignment = uint32(3), uint32(0), 32
	metadata := append(tokenizerMetadata(),
		encode("general.architecture", typeString, "llama"),
		encode("llama.context_length", typeUint32, uint32(131072)),
		encode("llama.block_count", typeUint32, uint32(1)),
		encode("llama.embedding_length", typeUint32, uint32(width)),
		encode("llama.feed_forward_length", typeUint32, uint32(width)),
		encode("llama.attention.head_count", typeUint32, uint32(1)),
		encode("llama.attention.head_count_kv", typeUint32, uint32(1)),
		encode("llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-5)),
	)
	all := tensors()
	header := encode([]byte("GGUF"), version, uint64(len(all)), uint64(len(metadata)), bytes.Join(metadata, nil))
	var data []byte // each row's size is a multiple of the alignment, so the tensors need no padding
	for _, t := range all {
		shape := []uint64{width}
		if len(t.values) > width {
			shape = append(shape, uint64(len(t.values)/width))
		}
		header = append(header, encode(t.name+".weight", uint32(len(shape)), shape, float32Tensor, uint64(len(data)))...)
		data = append(data, encode(t.values)...)
	}
	padding := make([]byte, (alignment-len(header)%alignment)%alignment)
	return slices.Concat(header, padding, data)
}
