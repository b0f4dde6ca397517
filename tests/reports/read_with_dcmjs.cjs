// Prints what a viewer finds in each SR. It leans on the same containers as OHIF, and throws where one is missing.
const fs = require("fs");
const { DicomMessage, DicomMetaDictionary } = require("dcmjs").data;

const children = (item) => [...item.ContentSequence];
const meaning = (item) => item.ConceptNameCodeSequence.CodeMeaning;
const child = (item, name) => children(item).find((each) => meaning(each) === name);

function group(item) {
  const region = children(item).find((each) => each.ValueType === "SCOORD");
  const numbers = children(item).filter((each) => each.ValueType === "NUM");
  return {
    name: child(item, "Tracking Identifier").TextValue,
    uid: child(item, "Tracking Unique Identifier").UID,
    points: region.GraphicData,
    image: children(region)[0].ReferencedSOPSequence.ReferencedSOPInstanceUID,
    numbers: Object.fromEntries(numbers.map((each) => [meaning(each), Number(each.MeasuredValueSequence.NumericValue)])),
  };
}

function read(path) {
  const file = DicomMessage.readFile(new Uint8Array(fs.readFileSync(path)).buffer);
  const report = DicomMetaDictionary.naturalizeDataset(file.dict);
  const library = child(child(report, "Image Library"), "Image Library Group");
  return {
    title: meaning(report),
    library: children(library).map((each) => each.ReferencedSOPSequence.ReferencedSOPInstanceUID),
    groups: children(child(report, "Imaging Measurements")).map(group),
    impression: child(child(report, "Qualitative Evaluations"), "Impression").TextValue,
  };
}

console.log(JSON.stringify(process.argv.slice(2).map(read)));
