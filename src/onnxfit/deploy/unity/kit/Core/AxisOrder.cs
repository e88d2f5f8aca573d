namespace OnnxFitKit
{
    using System;

    /// <summary>
    /// How a runtime that rearranges tensors, as Barracuda does, holds one. An order lists, for each axis of
    /// the runtime's tensor, the ONNX axis that it is, or -1 for an added axis of size 1.
    /// </summary>
    static class AxisOrder
    {
        public static void RuntimeShape(int[] order, ReadOnlySpan<int> shape, Span<int> runtimeShape)
        {
            for (int axis = 0; axis < order.Length; axis++)
                runtimeShape[axis] = order[axis] < 0 ? 1 : shape[order[axis]];
        }

        /// <summary>Returns the part of <paramref name="shape"/> that it filled.</summary>
        public static Span<int> OnnxShape(int[] order, ReadOnlySpan<int> runtimeShape, Span<int> shape)
        {
            int rank = 0;
            for (int axis = 0; axis < order.Length; axis++)
                if (order[axis] >= 0)
                    (shape[order[axis]], rank) = (runtimeShape[axis], rank + 1);
            return shape.Slice(0, rank);
        }

        /// <summary>Copies the values of a port to or from their places in the runtime's tensor.</summary>
        public static void Copy(Port port, float[] runtime, bool toRuntime)
        {
            int[] order = port.Spec.Order;
            Span<int> sizes = stackalloc int[order.Length], strides = stackalloc int[order.Length];
            int rank = 0;
            foreach (int axis in order)
                if (axis >= 0 && port.Shape[axis] != 1)
                    (sizes[rank], strides[rank], rank) = (port.Shape[axis], Port.Count(port.Shape.Slice(axis + 1)), rank + 1);

            int run = rank == 0 ? 1 : sizes[rank - 1], step = rank == 0 ? 1 : strides[rank - 1];
            for (int start = 0; start < port.Length; start += run)
            {
                int at = 0;
                for (int axis = rank - 2, rest = start / run; axis >= 0; rest /= sizes[axis--])
                    at += rest % sizes[axis] * strides[axis];
                if (toRuntime)
                    for (int i = 0; i < run; i++)
                        runtime[start + i] = port.Get(at + i * step);
                else
                    for (int i = 0; i < run; i++)
                        port.Put(at + i * step, runtime[start + i]);
            }
        }
    }
}
