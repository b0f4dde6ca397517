"""The DICOM node: intake, ledger, work, reports, delivery and the console."""
