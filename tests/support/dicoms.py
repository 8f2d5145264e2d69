"""DICOM files, as endoscopy systems write them. Every name and number is made up."""

import io

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

PATIENT = "Planted^Name"


def dataset(pixels, photometric="RGB", **attributes):
    """Uncompressed, from height × width (× 3), or frames × height × width × 3."""
    ds = Dataset()
    ds.file_meta = FileMetaDataset()
    ds.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    ds.SOPClassUID = uid.VLEndoscopicImageStorage
    ds.SOPInstanceUID, ds.SeriesInstanceUID, ds.StudyInstanceUID = (uid.generate_uid() for _ in range(3))
    ds.PatientName, ds.PatientID, ds.Modality = PATIENT, "TEST-1", "ES"
    ds.SamplesPerPixel = 1 if pixels.ndim == 2 else 3
    ds.Rows, ds.Columns = pixels.shape[1:3] if pixels.ndim == 4 else pixels.shape[:2]
    ds.PhotometricInterpretation = photometric
    ds.BitsAllocated = ds.BitsStored = 8 * pixels.itemsize
    ds.HighBit, ds.PixelRepresentation = ds.BitsStored - 1, 0
    if pixels.ndim > 2:
        ds.PlanarConfiguration = 0
    if pixels.ndim == 4:
        ds.NumberOfFrames = len(pixels)
    ds.add_new("PixelData", "OB" if pixels.itemsize == 1 else "OW", np.ascontiguousarray(pixels).tobytes())
    ds.update(attributes)
    return ds


def compressed(pixels, stream, syntax, photometric, fragments=1, **attributes):
    ds = dataset(pixels, photometric, **attributes)
    ds.file_meta.TransferSyntaxUID = syntax
    ds.PixelData = encapsulate([stream], fragments_per_frame=fragments, has_bot=False)
    ds["PixelData"].is_undefined_length = True
    return ds


def to_bytes(ds):
    stream = io.BytesIO()
    ds.save_as(stream, enforce_file_format=True)
    return stream.getvalue()
