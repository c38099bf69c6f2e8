"""What a job prints when its checkpoint, its data or its tensors are not in order."""

from .rule import rule

_LOADS_WEIGHTS = r"torch/serialization\.py|safetensors/|torch\.load|load_checkpoint|load_weights|load_model"
_LOADS_DATA = r"/(datasets|pyarrow|pandas/io|webdataset|h5py|numpy/lib|torch/utils/data|torchvision/datasets|nibabel)/"
_DAMAGE = (
    *("ran out of input", "invalid load key", "pickle data was truncated", "unexpected eof", "eoferror", "badzipfile"),
    *("unpicklingerror", "invalid magic number", "truncated file", "file signature not found", "bad crc"),
)
_NAN = r"(\b|_)(nans?|infs?|infinite|non-?finite|not finite)(\b|_)"
_TYPE = r"(half|float|double|bfloat|long|int|byte|char|bool|short)\d*"

# fmt: off
CAUSES = (
    # Checkpoints
    rule("not a pickle", "corrupt-checkpoint", "unsupported operand", needs=r"operand (118|60|0)\b"),
    rule("weights only", "checkpoint-weights-only", "weights only load failed", "weightsunpickler error",
         "was not an allowed global", "cannot use ``weights_only=true``", flags="raised", by=["corrupt-checkpoint"]),
    rule("damaged checkpoint", "corrupt-checkpoint", "pytorchstreamreader failed", "error while deserializing header",
         "the file might be corrupted", "unable to load weights from", "storage has wrong",
         "invalid magic number; corr", "cloned a repository without having git-lfs", "is a zip archive (did you mean",
         "metadataincompletebuffer", "not an sstable", "checksum does not match", "expected hasrecord(",
         "invalid hash value", "filename 'storages' not found", flags="raised"),
    rule("damage while loading weights", "corrupt-checkpoint", *_DAMAGE, "errno 22", within=_LOADS_WEIGHTS),
    rule("state dict", "checkpoint-mismatch", "in loading state_dict", "key(s) in state_dict", "size mismatch for ",
         "loaded state dict", "missing key in checkpoint state_dict", "size mismatch between saved",
         "trying to set a tensor of shape", "layer count mismatch", "you are trying to load a weight file containing",
         "objects could not be loaded", "restoring from checkpoint failed", "not found in checkpoint",
         "the checkpoint being loaded used a dp world size", "ignore_mismatched_sizes", "received incompatible tensor",
         "the target dict keys and state dict keys", "shape mismatch in layer", "tree structures do not match",
         "is not compatible with the stored shape", "weights were not initialized from checkpoint",
         "because the following keys are missing", "cannot assign value to variable", flags="raised"),
    rule("shape of a parameter", "checkpoint-mismatch", "expected shape", flags="raised",
         needs="cannot load .* because"),

    # Data
    rule("damaged data", "corrupt-data", "image file is truncated", "cannot identify image file", "broken data stream",
         "broken png file", "truncated file read", "parquet magic bytes", "corrupted record at", "truncated record at",
         "compressed file ended before", "not a gzipped file", "while decompressing data", "crc check failed",
         "unexpected end of data", "moov atom not found", "invalid data found when processing input",
         "invalid jpeg data", "unknown image file format", "format not recognised", "json parse error",
         "error tokenizing data", "couldn't deserialize thrift", "not found or corrupted", "nonmatchingchecksumerror",
         "nonmatchingsplitssizes", "tried reading schema message", "corrupt snappy", "failed to interpret file",
         "mdb_corrupted", "mdb_invalid", "bytes for message body", "parquet file size is", "datalosserror",
         "unable to decode bytes as jpeg", "unrecognized data stream", "not an arrow file",
         "mmap length is greater than file size", "truncated header", "no data left in file",
         "file does not start with riff", "error reading zip file", flags="raised"),
    rule("damage while reading data", "corrupt-data", *_DAMAGE, "jsondecodeerror", "cannot reshape array of size",
         within=_LOADS_DATA, unless="eoferror$"),
    rule("damaged image", "corrupt-data", "struct.error", "oserror", "syntaxerror", "eoferror",
         unless="errno|cannot write", within=r"pil/(\w+imageplugin|_binary|imagefile)\.py \S+$"),
    rule("damaged file", "corrupt-data", "truncated file: eof", "file signature not found", "badzipfile", "bad crc-32",
         "pickle data was truncated", "bad object header", flags="raised"),
    rule("damaged pickle", "corrupt-checkpoint", "invalid load key", flags="raised"),

    # Tensors
    rule("loss scale", "nan-loss", "loss scale already at minimum", "minimum loss scale reached",
         "loss is probably expl", "gradients are nan/inf", "model diverged with loss", "invalid loss, terminating",
         flags="fatal"),
    rule("stopped at a nan", "nan-loss", "loss is nan", "loss is inf", "nan loss", "is not finite", flags="fatal",
         needs=r"\b(stopping|exiting|aborting|terminating|signaling trainer to stop)"),
    rule("nan", "nan-loss", "nan", "inf", "finite", flags="raised",
         needs=rf"^(?=.*{_NAN}).*(loss|grad|returned nan|tensor had|probability tensor|invalid value|diverged|logits"
         r"|(found|detected|encountered|contains?) (a )?nan|nans? (detected|found|encountered|in ))",
         unless=r"no inf checks|keyerror|attributeerror|nameerror|typeerror|skip|must be|^[^:]*\d\.\d"),
    rule("device", "device-mismatch", "to be on the same device", "found at least two devices", "different devices",
         "located on different gpus",
         "on the same device as", "must be on the same device", "device type tensor to numpy", "of backend cpu but",
         "of backend cuda but", "expected object of device type", "module must have its parameters and buffers on",
         "but got cpu", "device type for generator but found", "cannot copy out of meta tensor",
         "cannot pin 'torch.cuda", "tensors must be cuda and dense", "no backend type associated with device type",
         "not on the expected device", "must be a cuda tensor", "cannot be accessed from triton (cpu tensor",
         "received incompatible devices", "are not at the same device", "is on cpu", "expected device cuda",
         "expected device cpu", "must be on cuda", "should be a 1d cpu int64 tensor", "on a different device",
         "expected a cuda device, but got", "tensors of the same index must be on the same", flags="raised"),
    rule("tensor types on two devices", "device-mismatch", "should be the same", flags="raised",
         needs=r"\((torch\.(?!cuda)|cpu).*\((torch\.)?cuda|\((torch\.)?cuda.*\((torch\.(?!cuda)|cpu)"),
    rule("dtype", "dtype-mismatch", "attempting to unscale fp16", "same dtype", "expected scalar type", "same type",
         "of scalar type", "found dtype", "only support fp16 and bf16", "only supports fp16 and bf16", "expected dtype",
         "unsupported scalartype", "can't be cast to the desired output type", "dtypes match", "are unsafe to autocast",
         "following scalar types", "with uniform dtype", "does not match type", "same scalar type", "invalid dtype for",
         "dtype mismatch", "incompatible with dtype", "to have the same floating", "does not support bfloat16",
         "tensor conversion requested dtype", "expected input dtype", "same data type", flags="raised",
         needs=r"dtype|scalar ?type|fp16|bf16|autocast|half|float|double|long|int\d"),
    rule("dtype by name", "dtype-mismatch", "should be the same", "not implemented for '", "was expected to be a",
         flags="raised", needs=rf"input type \(|implemented for '{_TYPE}'|to be a {_TYPE} tensor"),
)
# fmt: on
