package document

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"reins/internal/testkit/expect"
)

// reader is shared, so that the PDF library is compiled once.
var reader Reader

func TestMain(m *testing.M) {
	Main()
	reader.CacheDir = expect.Must(os.MkdirTemp("", "reins-document"))
	code := m.Run()
	_ = os.RemoveAll(reader.CacheDir)
	os.Exit(code)
}

// saved returns a file that LibreOffice wrote; testdata/save makes them.
func saved(name string) []byte { return expect.Must(os.ReadFile("testdata/" + name)) }

// read returns a file's text, or its error after "error: ".
func read(t testing.TB, data []byte, opts Options) string {
	content, err := reader.Read(t.Context(), data, opts)
	if err != nil {
		return "error: " + err.Error()
	}
	return content.Text
}

// changed returns a zip file in which one part has been edited.
func changed(data []byte, part string, edit func(string) string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, f := range expect.Must(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File {
		content := string(expect.Must(io.ReadAll(expect.Must(f.Open()))))
		if f.Name == part {
			content = edit(content)
		}
		expect.Must(io.WriteString(expect.Must(w.Create(f.Name)), content))
	}
	_ = w.Close()
	return out.Bytes()
}

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// longPDF returns a PDF with 45 lines on each page.
func longPDF(pages int) []byte {
	objects := []string{"<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"}
	kids := ""
	for page := 1; page <= pages; page++ {
		text := "BT /F1 10 Tf 14 TL 50 760 Td"
		for line := range 45 {
			text += fmt.Sprintf(" (Page %d, line %d: the tenant pays the rent on the first day of each month.) '", page, line)
		}
		objects = append(objects, fmt.Sprintf("<</Length %d>>\nstream\n%s ET\nendstream", len(text)+3, text))
		objects = append(objects, fmt.Sprintf("<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents %d 0 R/Resources<</Font<</F1 3 0 R>>>>>>", len(objects)))
		kids += fmt.Sprintf("%d 0 R ", len(objects))
	}
	objects[1] = fmt.Sprintf("<</Type/Pages/Kids[%s]/Count %d>>", kids, pages)
	return pdfOf(objects...)
}

// filledForm returns a PDF with a comment, and a field whose value is on its widget's parent.
func filledForm() []byte {
	return pdfOf("<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/DA(/Helv 12 Tf 0 g)>>>>", "<</Type/Pages/Kids[3 0 R]/Count 1>>",
		"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 40]/Annots[5 0 R 6 0 R]>>", `<</FT/Tx/T(City)/V(Z\374rich)/Kids[5 0 R]>>`,
		"<</Type/Annot/Subtype/Widget/Parent 4 0 R/Rect[10 10 100 30]>>", "<</Type/Annot/Subtype/Text/Contents(Check this)/Rect[150 10 170 30]>>")
}

func pdfOf(objects ...string) []byte {
	out := []byte("%PDF-1.4\n")
	table := fmt.Appendf(nil, "xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		table = fmt.Appendf(table, "%010d 00000 n \n", len(out))
		out = fmt.Appendf(out, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(out, "%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n", table, len(objects)+1, len(out))
}

// longSheet returns a workbook with a heading and five columns.
func longSheet(rows int) []byte {
	file := excelize.NewFile()
	stream := expect.Must(file.NewStreamWriter("Sheet1"))
	date := expect.Must(file.NewStyle(&excelize.Style{NumFmt: 14}))
	_ = stream.SetRow("A1", []any{"Date", "Payee", "Amount", "Count", "Note"})
	for row := 2; row <= rows; row++ {
		day := excelize.Cell{StyleID: date, Value: time.Date(2026, 1, row%365, 0, 0, 0, 0, time.UTC)}
		_ = stream.SetRow(fmt.Sprint("A", row), []any{day, fmt.Sprint("Shop ", row), float64(row) / 4, row % 7, "card"})
	}
	_ = stream.Flush()
	return expect.Must(file.WriteToBuffer()).Bytes()
}
